#pragma once
// The modules that model files name. Each is one builder function and one line that registers it.

#include "graph/scope.h"

namespace yoke {

/// One use of a module.
struct Layer {
  Scope scope;
  Values inputs;
  const Arguments& arguments;
  /// For modules that repeat their inner block.
  int repeats = 1;

  /// The one input; refuses more.
  Value x() const;
  /// The first argument as a channel count, scaled by the model's `width_multiple`.
  int64_t width() const;
};

struct Module {
  enum class Kind {
    stacked,         ///< `number` copies run in sequence
    repeats_inside,  ///< `number` is passed on as `repeats`
    head,            ///< the last layer; it fills in `scope.forward()` and returns nothing
  };
  std::string_view name;
  Value (*build)(const Layer&);
  size_t max_arguments;
  Kind kind = Kind::stacked;
  /// The dialect that this module gives a file away as.
  const Dialect* only_in = nullptr;
};

/// Adds modules when the library that holds it is loaded.
struct RegisterModules {
  RegisterModules(std::initializer_list<Module> modules);
};

/// Null if there is none. Refuses a name that was registered twice.
const Module* find_module(std::string_view name);
/// Those of YAML files, in order.
std::vector<std::string_view> module_names();

}  // namespace yoke
