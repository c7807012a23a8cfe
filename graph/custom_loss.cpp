#include "graph/custom_loss.h"

#include <algorithm>
#include <mutex>

#include "graph/added_modules.h"
#include "ops/arithmetic/op.h"
#include "ops/concat/op.h"

namespace yoke {
namespace {

/// A head with another loss. Every other question goes to the head itself.
class HeadWithCustomLoss : public Head {
 public:
  HeadWithCustomLoss(const Head& head, const CustomLoss& custom) : head_(head), custom_(custom) {}

  std::vector<LossTerm> loss_terms() const override { return with_custom_terms(head_.loss_terms()); }
  std::vector<LossTerm> loss_terms_for(const ModelFile& file) const override {
    return with_custom_terms(head_.loss_terms_for(file));
  }

  Loss loss(const Forward& forward, const Targets& targets, const LossSettings& settings) const override {
    // If it is replaced, the planner drops all of it but the assignment.
    const Loss own = head_.loss(forward, targets, settings);
    const auto of_branch = [&](const HeadMaps& maps, const std::string& prefix) {
      CustomLoss::Inputs inputs{forward, maps, targets, settings, {}};
      for (const auto& [name, value] : own.assignment) {
        if (name.starts_with(prefix)) inputs.assignment[name.substr(prefix.size())] = value;
      }
      return Loss::of(forward, custom_.build(inputs));
    };
    // As in DflHead, the one-to-one branch's terms are the ones reported, and validation has no others.
    const auto share = own.assignment.find("one2many.share");
    const bool mixes = share != own.assignment.end();
    Loss custom = of_branch(forward.one_to_one ? *forward.one_to_one : forward, mixes ? "one2one." : "");
    if (mixes)
      custom.total = of_branch(forward, "").total * share->second + custom.total * (1.0 - share->second);
    if (custom_.replaces) return {custom.total, custom.terms, own.assignment};
    return {own.total + custom.total, concat({own.terms, custom.terms}), own.assignment};
  }

  std::vector<HeadHyperparameter> hyperparameters() const override {
    std::vector<HeadHyperparameter> keys = head_.hyperparameters();
    for (const HeadHyperparameter& key : custom_.hyperparameters) {
      require(std::ranges::count(keys, key.name, &HeadHyperparameter::name) == 0,
              "the head already has the hyperparameter {}; the custom loss can read it without declaring it",
              key.name);
      keys.push_back(key);
    }
    return keys;
  }

  bool skips_unlabelled() const override { return !custom_.replaces && head_.skips_unlabelled(); }
  std::string_view task() const override { return head_.task(); }
  Predictions decode(const Forward& forward) const override { return head_.decode(forward); }
  std::vector<std::string_view> unused_keys() const override { return head_.unused_keys(); }
  void check_given(const HeadSettings& given, const std::string& source) const override {
    head_.check_given(given, source);
  }
  void configure(ModelFile& file, const HeadSettings& values) const override {
    head_.configure(file, values);
  }
  void read_dataset_keys(const YamlFile& data, ModelFile& file) const override {
    head_.read_dataset_keys(data, file);
  }
  void fit_to_data(const FitRequest& request, StateDict& state) const override {
    head_.fit_to_data(request, state);
  }
  std::map<std::string, double> review_data(const Model& model, const HeadSettings& values,
                                            std::span<const BoxSize> box_sizes,
                                            const StateDict* weights) const override {
    return head_.review_data(model, values, box_sizes, weights);
  }
  OnnxLayout onnx_layout() const override { return head_.onnx_layout(); }
  std::map<std::string, std::string> onnx_metadata(const ModelFile& file) const override {
    return head_.onnx_metadata(file);
  }
  void read_model_keys(const YamlFile& yaml, ModelFile& file) const override {
    head_.read_model_keys(yaml, file);
  }
  int output_channels(const ModelFile& file, int classes) const override {
    return head_.output_channels(file, classes);
  }
  std::optional<ModelFile> with_widths_of(const ModelFile& file, const StateDict& weights) const override {
    return head_.with_widths_of(file, weights);
  }
  std::vector<std::string> optional_branches() const override { return head_.optional_branches(); }

 private:
  std::vector<LossTerm> with_custom_terms(std::vector<LossTerm> terms) const {
    if (custom_.replaces) return custom_.terms;
    for (const LossTerm& term : custom_.terms) {
      require(std::ranges::count(terms, term.name, &LossTerm::name) == 0,
              "the head's loss already has the term {}; give the custom loss's another name", term.name);
      terms.push_back(term);
    }
    return terms;
  }

  const Head& head_;
  const CustomLoss& custom_;
};

/// Model files point to their heads, so nothing here is ever removed.
struct CustomLosses {
  struct Entry {
    std::string name;
    CustomLoss loss;
    std::map<const Head*, HeadWithCustomLoss> heads = {};
  };

  std::mutex mutex;
  /// The newest first.
  std::deque<Entry> entries;
};

CustomLosses& custom_losses() {
  static CustomLosses losses;
  return losses;
}

}  // namespace

void add_custom_loss(const std::string& name, CustomLoss loss) {
  const std::scoped_lock lock(custom_losses().mutex);
  custom_losses().entries.push_front({name, std::move(loss)});
}

std::vector<std::string> added_hyperparameter_names() {
  std::vector<std::string> names;
  const auto add = [&](const std::vector<HeadHyperparameter>& keys) {
    for (const HeadHyperparameter& key : keys) names.push_back(key.name);
  };
  for (const auto& [name, module] : added_modules()) {
    if (module->head != nullptr) add(module->head(ultralytics_dialect).hyperparameters());
  }
  const std::scoped_lock lock(custom_losses().mutex);
  for (const CustomLosses::Entry& entry : custom_losses().entries) add(entry.loss.hyperparameters);
  return names;
}

void read_custom_loss(const YamlFile& file, ModelFile& model) {
  constexpr auto key = "custom_loss";
  if (!file.has(key)) return;
  const std::string name = file.text(file.at(key), key);
  CustomLosses& losses = custom_losses();
  const std::scoped_lock lock(losses.mutex);
  const auto entry = std::ranges::find(losses.entries, name, &CustomLosses::Entry::name);
  if (entry == losses.entries.end()) {
    model.why_untrainable = fmt::format(
        "{} trains with the loss {}, whose Python code is not loaded. Train it from Python, after the code "
        "that "
        "registers that loss has run, or name a model file that has no `{}`",
        model.source.name, name, key);
    return;
  }
  model.head = &entry->heads.try_emplace(model.head, *model.head, entry->loss).first->second;
}

}  // namespace yoke
