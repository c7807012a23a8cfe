#include "graph/modules.h"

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

}  // namespace yoke
