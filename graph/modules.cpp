#include "graph/modules.h"

#include <algorithm>

namespace yoke {
namespace {

std::multimap<std::string_view, Module>& registry() {
  static std::multimap<std::string_view, Module> modules;
  return modules;
}

}  // namespace

Value Layer::x() const {
  require(inputs.size() == 1, "it reads one layer, but 'from' names {}", inputs.size());
  return inputs[0];
}

int64_t Layer::width() const {
  return scope.file().scaled_width(arguments.integer(0));
}

AnchorGrid::Level& measure_level(const Scope& scope, Value map, int level, int levels) {
  require(levels <= AnchorGrid::max_levels, "a head has at most {} levels", AnchorGrid::max_levels);
  Forward& forward = scope.forward();
  const Shape& shape = map.type().shape;
  const auto height = static_cast<int>(shape[1]);
  require(forward.image_height % height == 0, "its input has {} rows, which do not divide the image's {}",
          height, forward.image_height);
  AnchorGrid& grid = forward.grid;
  grid.images = static_cast<int>(shape[0]);
  grid.anchors = scope.file().anchors_per_level();
  grid.classes = scope.file().classes;
  grid.level_count = levels;
  return grid.levels.at(level) = {height, static_cast<int>(shape[2]), forward.image_height / height};
}

void add_level(const Scope& scope, Value map) {
  Values& outputs = scope.forward().outputs;
  const auto level = static_cast<int>(outputs.size());
  measure_level(scope, map, level, level + 1);
  outputs.push_back(map);
}

RegisterModules::RegisterModules(std::initializer_list<Module> modules) {
  for (const Module& module : modules) registry().emplace(module.name, module);
}

const Module* find_module(std::string_view name) {
  require(registry().count(name) < 2, "the module {} is registered twice; rename one", name);
  const auto found = registry().find(name);
  return found == registry().end() ? nullptr : &found->second;
}

std::vector<std::string_view> module_names() {
  std::vector<std::string_view> names;
  for (const auto& [name, module] : registry()) {
    if (module.only_in != &darknet_dialect) names.push_back(name);
  }
  return names;
}

const Head& head_of(std::string_view module, const Dialect& dialect) {
  const Module* found = find_module(module);
  return found->head != nullptr ? found->head(dialect) : family_head(dialect);
}

const Head& family_head(const Dialect& dialect) {
  return find_module("Detect")->head(dialect);
}

std::vector<const Head*> registered_heads() {
  std::vector<const Head*> heads;
  const auto add = [&](const Head& head) {
    if (std::ranges::count(heads, &head) == 0) heads.push_back(&head);
  };
  for (const Dialect* dialect : dialects) add(family_head(*dialect));
  for (const auto& [name, module] : registry()) {
    for (const Dialect* dialect : dialects) {
      if (module.head != nullptr) add(module.head(*dialect));
    }
  }
  return heads;
}

}  // namespace yoke
