// Collects the flags of one command, keyword by keyword. The conversions of known_keys.cpp work on it.
#pragma once

#include "api/keywords/known_keys.h"
#include "api/keywords/translation.h"
#include "graph/model_file.h"

namespace yoke {

class Translator {
 public:
  /// `model` may be null, as for a run that is resumed. It and the keywords must outlive the translator.
  Translator(KeyModes mode, FlagForms forms, const Keywords& keywords, const ModelFile* model);

  KeyModes mode() const { return mode_; }
  const Keywords& keywords() const { return keywords_; }
  const ModelFile* model() const { return model_; }
  bool has_flag(std::string_view name) const { return forms_.contains(name); }

  /// Gives a flag these words, in place of any earlier ones.
  void add(std::string_view flag, std::vector<std::string> words = {});
  /// Gives a flag the keyword's value, in the form that the flag takes. None leaves the flag out.
  void pass(const Keyword& keyword, std::string_view flag);
  /// The same for the flag or the hyperparameter of the keyword's name. If there is none, only Ultralytics'
  /// default is accepted.
  void pass_by_name(const Keyword& keyword);
  /// Turns a switch on if the keyword has this truth.
  void add_if(const Keyword& keyword, bool truth, std::string_view flag);
  /// Notes that the keyword has no effect on this command.
  void pass_over(const Keyword& keyword);

  /// Translates every keyword, and returns all flags. One message names every keyword that is refused.
  std::vector<GivenFlag> finish();

 private:
  void translate(const Keyword& keyword);
  void pass_hyperparameter(const Keyword& keyword, const KnownKey* key);
  [[noreturn]] void refuse_unknown(const Keyword& keyword) const;

  KeyModes mode_;
  FlagForms forms_;
  const Keywords& keywords_;
  const ModelFile* model_;
  std::vector<std::string> hyperparameters_;
  /// The keyword that is being translated, if any.
  const Keyword* current_ = nullptr;
  std::vector<GivenFlag> flags_;
  std::vector<std::string> passed_over_;
};

}  // namespace yoke
