#include "graph/modules.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "engine/spelling.h"

namespace yoke {
namespace {

constexpr size_t max_nodes = 100000;
constexpr int64_t max_channels = 1 << 20;
constexpr int max_block_depth = 16;

std::multimap<std::string_view, Module>& registry() {
  static std::multimap<std::string_view, Module> modules;
  return modules;
}

/// Forks name their modules after what they change, as in C2f_Faster, so a name within another counts as
/// near.
std::vector<std::string_view> nearest_module_names(std::string_view name,
                                                   std::vector<std::string_view> known) {
  const auto plain = [](std::string_view text) {
    std::string letters;
    for (const unsigned char c : text.substr(text.starts_with("nn.") ? 3 : 0)) {
      if (c != '_') letters += static_cast<char>(std::tolower(c));
    }
    return letters;
  };
  const std::string wanted = plain(name);
  std::map<std::string_view, double> distances;
  for (const std::string_view other : known) {
    const std::string letters = plain(other);
    const bool is_part =
        std::min(letters.size(), wanted.size()) > 2 &&
        (wanted.find(letters) != std::string::npos || letters.find(wanted) != std::string::npos);
    distances[other] = static_cast<double>(edit_distance(wanted, letters)) /
                       static_cast<double>(std::max(wanted.size(), letters.size()) * (is_part ? 2 : 1) + 1);
  }
  std::ranges::sort(known, {}, [&](std::string_view other) { return std::pair(distances.at(other), other); });
  known.resize(std::min<size_t>(known.size(), 3));
  return known;
}

}  // namespace

Value Layer::x() const {
  require(inputs.size() == 1, "it reads one layer, but 'from' names {}", inputs.size());
  return inputs[0];
}

int64_t Layer::scaled(int channels) const {
  return depth == 0 ? scope.file().scaled_width(channels) : channels;
}

Value Layer::build_inside(const Scope& place, const Module& module, const Values& maps,
                          const Arguments& given, int inner_repeats) const {
  require(module.kind != Module::Kind::head, "a head cannot be part of a block");
  require(depth < max_block_depth, "blocks are nested over {} deep; does one contain itself?",
          max_block_depth);
  return build_module(module, {place, maps, given, inner_repeats, depth + 1});
}

Value build_module(const Module& module, const Layer& layer) {
  layer.arguments.allow_at_most(module.max_arguments);
  const Value output = module.build(layer);
  if (!output) return output;
  const Shape& map = output.type().shape;
  const Forward& forward = layer.scope.forward();
  require(map.size() == 4, "its output must be a map of [image, row, column, channel], not {}",
          to_string(map));
  require(map[1] <= int64_t{16} * forward.image_height && map[2] <= int64_t{16} * forward.image_width &&
              map[3] <= max_channels,
          "its output of {} is absurdly large", to_string(map));
  require(output.graph->nodes().size() <= max_nodes, "the model has over {} operations", max_nodes);
  return output;
}

const Module& ModelFile::module(const std::string& name, const std::string& where) const {
  if (const auto own = own_modules.find(name); own != own_modules.end()) return *own->second;
  const Module* found = find_module(name);
  const bool is_cfg = dialect != nullptr && dialect->is_cfg;
  if (found != nullptr && (found->only_in != &darknet_dialect || is_cfg)) return *found;
  std::vector<std::string_view> known = module_names();
  for (const auto& entry : own_modules) known.emplace_back(entry.first);
  refuse(
      "{}{}unknown module {}; the nearest are {}. To add it, define it from other modules under `modules:` "
      "in "
      "this file (see docs/own-blocks.md), register it from Python, or load it with --plugin",
      where, where.empty() ? "" : ": ", name, fmt::join(nearest_module_names(name, known), ", "));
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

const Head& head_of(const Module& module, const Dialect& dialect) {
  return module.head != nullptr ? module.head(dialect) : family_head(dialect);
}

const Head& head_of(std::string_view module, const Dialect& dialect) {
  return head_of(*find_module(module), dialect);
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
