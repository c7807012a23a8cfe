#include "graph/weights/layer_matching.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "engine/io/log.h"

namespace yoke {
namespace {

/// More layers than a model file may have.
constexpr int most_matched_layers = 5000;

/// A name divided at its first number, such as "model.", 4 and ".cv1.conv.weight".
struct NumberedName {
  std::string_view before;
  int number = -1;
  std::string_view after{};

  /// The number must be the name's second part; otherwise there is none.
  explicit NumberedName(std::string_view name) : before(name.substr(0, name.find('.') + 1)) {
    const char* end = std::from_chars(name.begin() + before.size(), name.end(), number).ptr;
    after = {end, name.end()};
    if (!after.starts_with('.') || number > most_matched_layers) number = -1;
  }
};

/// What a layer is compared by.
struct LayerTraits {
  /// A digest of the name and shape of each tensor, and of each filter alone.
  std::set<uint64_t> tensors, filters;
  std::string module, arguments;

  void add(std::string_view name, const Shape& shape) {
    const uint64_t digest = digest_of(fmt::format("{} {}", name, fmt::join(shape, " ")));
    tensors.insert(digest);
    if (shape.size() > 1) filters.insert(digest);
  }
};

size_t count_shared(const std::set<uint64_t>& ours, const std::set<uint64_t>& theirs) {
  return std::ranges::count_if(ours, [&](uint64_t digest) { return theirs.contains(digest); });
}

/// The tensors that fit decide. Among equals, so does the same line in the model file, and then a layer that
/// was replaced in its place comes before one that was removed and another that was inserted.
int64_t worth_of_pair(const LayerTraits& ours, const LayerTraits& theirs) {
  const size_t tensors =
      count_shared(ours.filters, theirs.filters) > 0 ? count_shared(ours.tensors, theirs.tensors) : 0;
  const bool is_same_module = ours.module == theirs.module;
  return 1000 * static_cast<int64_t>(tensors) + (is_same_module ? 2 : 0) +
         (is_same_module && ours.arguments == theirs.arguments ? 2 : 0) + 1;
}

/// For each of their layers, one of ours or -1: the pairs in order that are worth most, as in a diff.
std::vector<int> align_layers(std::span<const LayerTraits> ours, std::span<const LayerTraits> theirs) {
  // The most that the layers from i and from j on are worth.
  std::vector<std::vector<int64_t>> best(ours.size() + 1, std::vector<int64_t>(theirs.size() + 1));
  const auto if_paired = [&](size_t i, size_t j) {
    return worth_of_pair(ours[i], theirs[j]) + best[i + 1][j + 1];
  };
  for (size_t i = ours.size(); i-- > 0;) {
    for (size_t j = theirs.size(); j-- > 0;)
      best[i][j] = std::max({if_paired(i, j), best[i + 1][j], best[i][j + 1]});
  }
  std::vector<int> places(theirs.size(), -1);
  for (size_t i = 0, j = 0; i < ours.size() && j < theirs.size();) {
    if (best[i][j] == if_paired(i, j)) {
      places[j++] = static_cast<int>(i++);
    } else if (best[i][j] == best[i + 1][j]) {
      ++i;
    } else {
      ++j;
    }
  }
  return places;
}

void add_modules(const ModelFile& file, std::vector<LayerTraits>& layers) {
  layers.resize(std::max(layers.size(), file.layers.size()));
  for (size_t i = 0; i < file.layers.size(); ++i) {
    layers[i].module = file.layers[i].module;
    layers[i].arguments = file.layers[i].arguments.str();
  }
}

/// For each of the source's layers, the model's that takes its tensors, or -1.
std::vector<int> places_of_layers(const Checkpoint& source, const Model& model) {
  std::vector<LayerTraits> ours;
  std::vector<LayerTraits> theirs;
  add_modules(model.file(), ours);
  if (source.holds_model) add_modules(source.model_file(), theirs);
  for (const StateEntry& entry : model.layout().entries()) {
    const NumberedName name(entry.name);
    if (name.number < 0 || entry.role >= Role::constant) continue;
    ours.at(name.number).add(name.after, entry.shape);
    if (entry.class_rows.groups == 0) continue;
    // Such a tensor also fits with the source's classes.
    Shape shape = entry.shape;
    shape[0] = entry.class_rows.groups * (entry.class_rows.first + std::ssize(source.names));
    ours.at(name.number).add(name.after, shape);
  }
  for (const auto& [full_name, tensor] : source.state) {
    const NumberedName name(full_name);
    if (name.number < 0) continue;
    theirs.resize(std::max<size_t>(theirs.size(), name.number + 1));
    theirs[name.number].add(name.after, tensor.shape());
  }
  // A .cfg file has no last layer for its head, whose convolutions are matched like any others.
  const size_t heads = model.dialect().is_cfg || theirs.empty() ? 0 : 1;
  std::vector<int> places = align_layers(std::span(ours).first(ours.size() - heads),
                                         std::span(theirs).first(theirs.size() - heads));
  for (int layer = 0; layer < std::ssize(places); ++layer) {
    const int place = places[layer];
    if (place >= 0 && place != layer && count_shared(ours[place].filters, theirs[layer].filters) == 0)
      places[layer] = -1;
  }
  if (heads > 0) places.push_back(static_cast<int>(ours.size()) - 1);
  return places;
}

/// For each level of the source's head, the model's level or -1. Empty if they stay as they are.
std::vector<int> places_of_levels(const Checkpoint& source, const Model& model) {
  const ModelFile file = source.model_file();
  if (model.dialect().is_cfg || file.layers.back().from.size() == model.file().layers.back().from.size())
    return {};
  const Model theirs(file);
  const std::vector<int>& ours = model.strides();
  std::vector<int> places;
  std::set<int> seen;
  for (const int stride : theirs.strides()) {
    const auto found = seen.insert(stride).second ? std::ranges::find(ours, stride) : ours.end();
    places.push_back(found != ours.end() ? static_cast<int>(found - ours.begin()) : -1);
  }
  return places;
}

void say_moves(const std::vector<int>& places, const std::string& source) {
  std::vector<std::string> moves;
  for (int first = 0; first < std::ssize(places); ++first) {
    if (places[first] < 0 || places[first] == first) continue;
    const int shift = places[first] - first;
    int last = first;
    for (int next = first; next < std::ssize(places) && (places[next] < 0 || places[next] == next + shift);
         ++next) {
      if (places[next] >= 0) last = next;
    }
    moves.push_back(first == last
                        ? fmt::format("{} is now {}", first, first + shift)
                        : fmt::format("{}-{} are now {}-{}", first, last, first + shift, last + shift));
    first = last;
  }
  if (!moves.empty()) say("Layers of {} have moved: {}.", source, fmt::join(moves, ", "));
}

}  // namespace

void follow_layers(Checkpoint& source, const Model& model) {
  // A wider model's layers fit a narrower one's deeper layers, but only by chance.
  if (source.model_file().width_multiple != model.file().width_multiple) return;
  const std::vector<int> layers = places_of_layers(source, model);
  const std::vector<int> levels = places_of_levels(source, model);
  const auto moved = [](const NumberedName& name, const std::vector<int>& places) {
    const int place = name.number < std::ssize(places) ? places[name.number] : -1;
    return place < 0 ? "" : fmt::format("{}{}{}", name.before, place, name.after);
  };
  const std::string head = model.file().head_prefix();
  StateDict renamed;
  for (auto& [old_name, tensor] : source.state) {
    const NumberedName parts(old_name);
    std::string name = parts.number < 0 ? old_name : moved(parts, layers);
    if (!levels.empty() && name.starts_with(head)) {
      const NumberedName branch(std::string_view(name).substr(head.size()));
      const std::string level = branch.number < 0 ? name.substr(head.size()) : moved(branch, levels);
      name = level.empty() ? "" : head + level;
    }
    renamed[name.empty() ? "unused." + old_name : name] = std::move(tensor);
  }
  source.state = std::move(renamed);
  // The head of another task has not moved, but is replaced.
  const bool is_same_task = source.model_file().head->task() == model.head().task();
  say_moves({layers.begin(), layers.end() - (is_same_task || layers.empty() ? 0 : 1)},
            source.definition.name);
}

std::string describe_layers(const Model& model, const std::vector<std::string>& entries) {
  constexpr size_t most_shown = 16;
  std::map<int, int> listed;
  std::map<int, int> all;
  for (const std::string& name : entries) ++listed[NumberedName(name).number];
  for (const StateEntry& entry : model.layout().entries())
    all[NumberedName(entry.name).number] += entry.role < Role::constant ? 1 : 0;
  std::vector<std::string> layers;
  for (const auto& [layer, count] : listed) {
    if (layer < 0) continue;
    layers.push_back(fmt::format("{} ({}{})", layer, count < all[layer] ? "part of " : "",
                                 model.file().layers.at(layer).module));
  }
  if (layers.size() > most_shown) {
    layers[most_shown - 1] = fmt::format("and {} more", layers.size() - most_shown + 1);
    layers.resize(most_shown);
  }
  return fmt::format("layer{} {}", layers.size() == 1 ? "" : "s", fmt::join(layers, ", "));
}

}  // namespace yoke
