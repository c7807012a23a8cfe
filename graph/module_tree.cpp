#include "graph/module_tree.h"

namespace yoke {
namespace {

void declare_at(Forward& forward, const std::string& path, std::string class_name,
                ModuleAttributes attributes) {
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

void declare_filter(const Scope& scope, const Shape& shape, const ConvSettings& settings) {
  if (shape.size() == 2)
    return declare(scope, "nn.Linear", {{"in_features", shape[1]}, {"out_features", shape[0]}});
  const int padding = settings.padding.value_or(0);
  declare(scope, "nn.Conv2d",
          {{"in_channels", shape[1] * settings.groups},
           {"out_channels", shape[0]},
           {"kernel_size", Shape{shape[2], shape[3]}},
           {"stride", Shape(2, settings.stride)},
           {"padding", Shape{padding, settings.side_padding.value_or(padding)}},
           {"dilation", Shape(2, settings.dilation)},
           {"groups", settings.groups},
           {"transposed", false},
           {"output_padding", Shape(2, 0)},
           {"padding_mode", "zeros"}});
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
