// Ultralytics' keys, with their defaults and the flags that they become.
//
// A key needs no conversion here if yoke has a setting, a hyperparameter or a flag of the same name, or a
// switch
// --no-KEY. Until yoke has one, the key is accepted only at its default.
#pragma once

#include <span>

#include "api/keywords/keyword.h"

namespace yoke {

class Translator;

/// The modes, as bits.
enum KeyModes : unsigned { in_train = 1, in_val = 2, in_predict = 4, in_export = 8 };

struct KnownKey {
  std::string_view name;
  /// That of Ultralytics 8.4.190, and then any that its earlier releases had, with | between them.
  std::string_view defaults;
  /// Where the key has an effect. It is passed over in the other modes.
  unsigned modes;
  /// Adds the flags that a value stands for, or refuses it. Without a function, the value goes to the flag of
  /// the key's name.
  void (*convert)(const Keyword&, Translator&) = nullptr;
  /// If not empty, the key is passed over for every task but these, which have | between them.
  std::string_view tasks = {};
  /// Why the other values are refused, for a key that yoke lacks.
  std::string_view why_lacking = {};

  bool is_default(const KeywordValue& value) const;
  bool is_for_task(std::string_view task) const;
};

std::span<const KnownKey> known_keys();
/// Null if Ultralytics never had such a key.
const KnownKey* find_known_key(std::string_view name);

}  // namespace yoke
