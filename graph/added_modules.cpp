#include "graph/added_modules.h"

#include <fmt/ranges.h>

#include <mutex>

namespace yoke {
namespace {

constexpr auto added_modules_key = "python_modules";

struct AddedModules {
  std::mutex mutex;
  /// A module's `name` refers to its key here, so no key is ever erased.
  std::map<std::string, std::shared_ptr<const Module>> by_name;
};

AddedModules& added_registry() {
  static AddedModules modules;
  return modules;
}

/// A module can be named by a layer, by a block's layer, or by an argument, so this looks at every value.
void collect_origins(const YAML::Node& node, const ModelFile& model,
                     std::map<std::string, std::string>& origins) {
  const auto found = model.own_modules.find(node.Scalar());
  if (found != model.own_modules.end() && !found->second->origin.empty())
    origins[found->first] = found->second->origin;
  for (const auto& entry : node)
    collect_origins(node.IsMap() ? entry.second : YAML::Node(entry), model, origins);
}

}  // namespace

void add_module(const std::string& name, Module module) {
  require(find_module(name) == nullptr, "{} is a built-in module; choose another name", name);
  AddedModules& added = added_registry();
  const std::scoped_lock lock(added.mutex);
  const auto entry = added.by_name.try_emplace(name).first;
  module.name = entry->first;
  entry->second = std::make_shared<Module>(std::move(module));
}

std::map<std::string, std::shared_ptr<const Module>> added_modules() {
  AddedModules& added = added_registry();
  const std::scoped_lock lock(added.mutex);
  return added.by_name;
}

void require_added_modules(const YamlFile& file, const ModelFile& model) {
  if (!file.has(added_modules_key)) return;
  const YAML::Node listed = file.at(added_modules_key);
  require(listed.IsMap(), "{}: '{}' must map modules to their Python names", file.where(listed),
          added_modules_key);
  std::vector<std::string> missing;
  for (const auto& entry : listed) {
    const std::string name = file.text(entry.first, "a module");
    const bool is_defined = file.has("modules") && file.at("modules").IsMap() && file.at("modules")[name];
    if (!is_defined && !model.own_modules.contains(name))
      missing.push_back(fmt::format("{} ({})", name, file.text(entry.second, "a Python name")));
  }
  require(missing.empty(),
          "{} needs Python code that is not loaded: {}. Open it from Python, after the code that registers "
          "{} has run. From there it exports to ONNX, which needs no such code",
          model.source.name, fmt::join(missing, ", "), missing.size() == 1 ? "this module" : "these modules");
}

void note_added_modules(const ModelFile& model, YAML::Node& root) {
  root.remove(added_modules_key);
  std::map<std::string, std::string> origins;
  for (const auto& entry : root) {
    const std::string& key = entry.first.Scalar();
    if (key == "backbone" || key == "head" || key == "modules") collect_origins(entry.second, model, origins);
  }
  if (!origins.empty()) root[added_modules_key] = origins;
}

}  // namespace yoke
