#include "graph/modules.h"

#include <cmath>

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
  const ModelFile& file = scope.file();
  const int channels = arguments.integer(0);
  const int outputs = file.dialect->is_anchor_free
                          ? file.classes
                          : file.anchors_per_level() * (first_class_logit + file.classes);
  if (channels == outputs) return channels;
  return static_cast<int64_t>(std::ceil(std::min(channels, file.widest) * file.width_multiple / 8)) * 8;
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
