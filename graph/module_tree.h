// What a model is in PyTorch, so that yoke can write a .pt file that the family's own package runs.
//
// A layer's class is the module that the model file names. Scope declares the convolutions, batch norms and
// activations, and a scope whose children are numbered is an nn.Sequential. So a builder declares only the
// blocks nested in it, the modules that have no weights, and the attributes that upstream's `forward` reads:
//
//   declare(scope, "Bottleneck", {{"add", has_shortcut}});
//   declare(layer.scope / "drop", "nn.Dropout", {{"p", 0.0}, {"inplace", true}});
//
// graph/weights/python_package.cpp lists the classes that each family has. Any other is refused.
#pragma once

#include <variant>

#include "graph/scope.h"

namespace yoke {

/// In Python, `std::monostate` is None, a Shape is a tuple, and the other vectors are lists.
using ModuleAttribute = std::variant<std::monostate, bool, int64_t, double, std::string, Shape,
                                     std::vector<int>, HostTensor, std::vector<HostTensor>>;
using ModuleAttributes = std::map<std::string, ModuleAttribute>;

struct DeclaredModule {
  /// Such as "Bottleneck" or "nn.Conv2d".
  std::string class_name;
  ModuleAttributes attributes;
};

class ModuleTree {
 public:
  /// By path, such as "model.4.cv1". The model itself has the empty path.
  std::map<std::string, DeclaredModule> modules;
};

/// Names the class of the module at `scope`, and adds to its attributes.
void declare(const Scope& scope, std::string class_name, ModuleAttributes attributes = {});
/// Adds to the attributes of the module at `scope`.
void declare_attributes(const Scope& scope, ModuleAttributes attributes);
/// Declares nn.Conv2d or, if the filter's `shape` in PyTorch has two axes, nn.Linear. No padding means 0.
void declare_filter(const Scope& scope, const Shape& shape, const ConvSettings& settings = {});
/// For a head's builder. Names the class of the whole model, if that is not the family's detection model.
void declare_model(const Scope& scope, std::string class_name, ModuleAttributes attributes = {});
/// For a head's builder, once every level is measured. Adds what all detection heads have: `nc`, `nl` and
/// `stride`.
void declare_levels(const Scope& scope);

}  // namespace yoke
