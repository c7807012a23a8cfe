#include "graph/module_tree.h"

namespace yoke {
namespace {

void declare_at(Forward& forward, const std::string& path, std::string class_name, ModuleAttributes attributes) {
  if (!forward.modules) forward.modules = std::make_shared<ModuleTree>();
  DeclaredModule& module = forward.modules->modules[path];
  if (!class_name.empty()) module.class_name = std::move(class_name);
  attributes.merge(module.attributes);
  module.attributes = std::move(attributes);
}

}  // namespace

void declare(const Scope& scope, std::string class_name, ModuleAttributes attributes) {
  declare_at(scope.forward(), scope.path(), std::move(class_name), std::move(attributes));
}

void declare_attributes(const Scope& scope, ModuleAttributes attributes) {
  declare(scope, "", std::move(attributes));
}

void declare_model(const Scope& scope, std::string class_name, ModuleAttributes attributes) {
  declare_at(scope.forward(), "", std::move(class_name), std::move(attributes));
}

void declare_levels(const Scope& scope) {
  const AnchorGrid& grid = scope.forward().grid;
  std::vector<double> strides(grid.level_count);
  for (int level = 0; level < grid.level_count; ++level) strides[level] = grid.levels.at(level).stride;
  const HostTensor stride({DType::f32, {grid.level_count}}, strides);
  declare_attributes(scope, {{"nc", grid.classes}, {"nl", grid.level_count}, {"stride", stride}});
  declare_model(scope, "", {{"stride", stride}});
}

}  // namespace yoke
