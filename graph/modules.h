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
  /// How many of the model's own blocks it lies in. A layer of the backbone or head has 0.
  int depth = 0;

  /// The one input; refuses more.
  Value x() const;
  /// A channel count from the arguments, scaled by the model's `width_multiple`. Within a block it is left as
  /// it is, since the block's own arguments were scaled.
  int64_t scaled(int channels) const;
  /// The first argument, scaled.
  int64_t width() const { return scaled(arguments.integer(0)); }
  /// Builds another module as a part of this one.
  Value build_inside(const Scope& place, const Module& module, const Values& maps, const Arguments& given,
                     int inner_repeats = 1) const;
};

/// A function or a closure. The first constructor picks the right function from among overloads.
struct ModuleBuilder : std::function<Value(const Layer&)> {
  ModuleBuilder(Value (*build)(const Layer&)) : function(build) {}  // NOLINT(google-explicit-constructor)
  using function::function;
};

struct Module {
  enum class Kind {
    stacked,         ///< `number` copies run in sequence
    repeats_inside,  ///< `number` is passed on as `repeats`
    head,            ///< the last layer; it fills in `scope.forward()` and returns nothing
  };
  std::string_view name;
  ModuleBuilder build;
  size_t max_arguments;
  Kind kind = Kind::stacked;
  /// The only family that has this module. A file that names no dialect is then read in that one.
  const Dialect* only_in = nullptr;
  /// For a module of the kind `head`: its loss and decoding. Null for those of the family's `Detect`.
  std::function<const Head&(const Dialect&)> head = nullptr;
  /// For one that the program added: where its code is, such as "my_blocks.gate".
  std::string origin = {};
};

/// Builds one copy of a module. Refuses too many arguments, and an output of no sensible size.
Value build_module(const Module& module, const Layer& layer);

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

/// Null if there is none. Refuses a name that was registered twice. A model file's own blocks come before
/// these, so look a layer's module up with `ModelFile::module`.
const Module* find_module(std::string_view name);
/// The modules that YAML files can name, in alphabetical order.
std::vector<std::string_view> module_names();

/// The head of a model whose last layer is that module.
const Head& head_of(const Module& module, const Dialect& dialect);
const Head& head_of(std::string_view module, const Dialect& dialect);
/// The head that `Detect` stands for in that family.
const Head& family_head(const Dialect& dialect);
/// Every head that a model file can have, each once: the families' own, and then any others.
std::vector<const Head*> registered_heads();

}  // namespace yoke
