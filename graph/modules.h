#pragma once
// The modules that model files name. Each is one builder function and one line that registers it.
//
//   Value gate(const Layer& layer) {
//     return layer.x() * (layer.scope / "cv").conv(layer.x(), layer.x().channels());
//   }
//   const RegisterModules registered{{"Gate", gate, 0}};

#include "graph/head.h"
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
  /// The only family that has this module. A file that names no dialect is then read in that one.
  const Dialect* only_in = nullptr;
  /// For a module of the kind `head`: its loss and decoding. Null for those of the family's `Detect`.
  const Head& (*head)(const Dialect&) = nullptr;
};

/// A last layer whose loss and decoding are those of the class `H`.
template <class H>
Module head_module(std::string_view name, Value (*build)(const Layer&), size_t max_arguments) {
  const auto head = [](const Dialect& /*dialect*/) -> const Head& {
    static const H instance{};
    return instance;
  };
  return {name, build, max_arguments, Module::Kind::head, nullptr, head};
}

/// For a head's builder. Enters the size and stride of `map` into the model's grid, as one of `levels`.
AnchorGrid::Level& measure_level(const Scope& scope, Value map, int level, int levels);
/// For a head's builder. Makes `map` the output of the model's next level.
void add_level(const Scope& scope, Value map);

/// Adds modules when the library that holds it is loaded.
struct RegisterModules {
  RegisterModules(std::initializer_list<Module> modules);
};

/// Null if there is none. Refuses a name that was registered twice.
const Module* find_module(std::string_view name);
/// The modules that YAML files can name, in alphabetical order.
std::vector<std::string_view> module_names();

/// The head of a model whose last layer is that module.
const Head& head_of(std::string_view module, const Dialect& dialect);
/// The head that `Detect` stands for in that family.
const Head& family_head(const Dialect& dialect);
/// Every head that a model file can have, each once: the families' own, and then any others.
std::vector<const Head*> registered_heads();

}  // namespace yoke
