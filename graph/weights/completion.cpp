#include "graph/weights/completion.h"

#include <algorithm>
#include <set>

namespace yoke {
namespace {

/// Where "model.3" begins in a name such as "module.model.model.3.conv.weight"; npos if nowhere.
size_t find_root(const std::string& name, std::string_view root) {
  const std::string start = fmt::format("{}.", root);
  for (size_t at = name.find(start); at != std::string::npos; at = name.find(start, at + 1)) {
    const bool is_layer = std::isdigit(static_cast<unsigned char>(name[at + start.size()])) != 0;
    if (is_layer && (at == 0 || name[at - 1] == '.')) return at;
  }
  return std::string::npos;
}

HostTensor filled(const Shape& shape, double value) {
  return {{DType::f32, shape}, std::vector(elements_of(shape), value)};
}

/// The value at which an implicit layer changes nothing: `im` multiplies, and `ia` adds.
double neutral_value(const std::string& name) {
  return name.find(".im.") != std::string::npos ? 1 : 0;
}

/// Makes the batch norm at `norm`, which ends in a dot, give `gain * x + bias`.
void set_norm(const std::string& norm, double gain, HostTensor bias, const Model& model, StateDict& state) {
  state[norm + "weight"] = filled(bias.shape(), gain);
  state[norm + "running_mean"] = filled(bias.shape(), 0);
  state[norm + "running_var"] = filled(bias.shape(), 1 - model.file().norm_epsilon);
  state[norm + "bias"] = std::move(bias);
}

/// Returns whether the entry belongs to a module that `state` has in its fused form.
bool unfuse(const StateEntry& entry, const Model& model, StateDict& state) {
  std::string module;
  const auto is_part = [&](std::string_view part, const char* fused) {
    if (!entry.name.ends_with(part)) return false;
    module = entry.name.substr(0, entry.name.size() - part.size());
    return state.contains(module + fused);
  };
  if (is_part(".bn.bias", ".conv.bias")) {
    set_norm(module + ".bn.", 1, std::move(state.extract(module + ".conv.bias").mapped()), model, state);
  } else if (is_part(".rbr_dense.0.weight", ".rbr_reparam.weight")) {
    state[entry.name] = state.at(module + ".rbr_reparam.weight");
  } else if (is_part(".rbr_dense.1.bias", ".rbr_reparam.bias")) {
    set_norm(module + ".rbr_dense.1.", 1, state.at(module + ".rbr_reparam.bias"), model, state);
  } else if (is_part(".rbr_1x1.0.weight", ".rbr_reparam.weight")) {
    state.merge(initial_state({entry}, 0));
  } else if (is_part(".rbr_1x1.1.bias", ".rbr_reparam.weight") ||
             is_part(".rbr_identity.bias", ".rbr_reparam.weight")) {
    set_norm(entry.name.substr(0, entry.name.rfind('.') + 1), 0, filled(entry.shape, 0), model, state);
  } else {
    return false;
  }
  return true;
}

/// Fusing replaces both branches of Ultralytics' RepConv (`conv1` and `conv2`) and RepVGGDW (`conv` and
/// `conv1`) with one `conv`. That becomes the first branch, in its fused form, and the second gives zero.
void split_merged_branches(const Model& model, StateDict& state) {
  constexpr std::string_view filter = ".conv.weight";
  const std::vector<StateEntry>& entries = model.layout().entries();
  for (const StateEntry& entry : entries) {
    if (!entry.name.ends_with(filter) || state.contains(entry.name)) continue;
    const std::string branch = entry.name.substr(0, entry.name.size() - filter.size());
    const std::string merged = branch.substr(0, branch.rfind('.')) + ".conv.";
    if (!state.contains(merged + "weight") || !state.contains(merged + "bias")) continue;
    const std::string second_branch =
        merged.substr(0, merged.size() - 1) + (branch.ends_with('1') ? "2" : "1");
    const auto second = std::ranges::find(entries, second_branch + ".conv.weight", &StateEntry::name);
    if (second == entries.end()) continue;
    for (const char* part : {"weight", "bias"})
      state[branch + ".conv." + part] = std::move(state.extract(merged + part).mapped());
    state.merge(initial_state({*second}, 0));
    set_norm(second_branch + ".bn.", 0, filled({second->shape[0]}, 0), model, state);
  }
}

/// The published YOLO12 weights have convolutions with both a bias and a batch norm. The norm's mean can take
/// the bias over.
void absorb_biases(const Model& model, StateDict& state) {
  constexpr std::string_view mean = "bn.running_mean";
  const std::vector<StateEntry>& entries = model.layout().entries();
  for (const StateEntry& entry : entries) {
    if (!entry.name.ends_with(mean) || !state.contains(entry.name)) continue;
    const std::string name = entry.name.substr(0, entry.name.size() - mean.size()) + "conv.bias";
    const auto bias = state.find(name);
    HostTensor& means = state.at(entry.name);
    if (bias == state.end() || bias->second.shape() != means.shape() ||
        std::ranges::count(entries, name, &StateEntry::name) > 0)
      continue;
    std::vector<double> values = means.to_doubles();
    std::ranges::transform(values, bias->second.to_doubles(), values.begin(), std::minus<>());
    means = HostTensor({DType::f32, means.shape()}, values);
    state.erase(bias);
  }
}

/// Fusing drops the layers that only a loss reads, such as the flow of YOLO26's pose head. They start afresh.
void restore_training_layers(const Model& model, StateDict& state) {
  Graph graph;
  std::set<std::string> predicting;
  for (const StateEntry& entry : model.build(graph, {1, model.size_step(), model.size_step()}, false).entries)
    predicting.insert(entry.name);
  for (const StateEntry& entry : model.layout().entries()) {
    if (entry.is_stored && !predicting.contains(entry.name) && !state.contains(entry.name))
      state.merge(initial_state({entry}, 0));
  }
}

}  // namespace

void strip_wrappers(const Dialect& dialect, StateDict& state) {
  constexpr std::string_view compiled = "_orig_mod.";
  // A file may hold several copies, such as a teacher's. The least wrapped is taken.
  std::map<std::pair<size_t, std::string>, StateDict> copies;
  for (auto& [stored_name, tensor] : state) {
    std::string name = stored_name;
    for (size_t at = name.find(compiled); at != std::string::npos; at = name.find(compiled))
      name.erase(at, compiled.size());
    const size_t root = find_root(name, dialect.root);
    if (root != std::string::npos)
      copies[{root, name.substr(0, root)}][name.substr(root)] = std::move(tensor);
  }
  if (!copies.empty()) state = std::move(copies.begin()->second);
}

void restore_one_to_many(const ModelFile& file, StateDict& state) {
  const std::string head = file.head_prefix();
  if (!file.has_one_to_one || state.contains(head + "cv2.0.2.weight")) return;
  const std::string prefix = head + "one2one_";
  StateDict copies;
  for (const auto& [name, tensor] : state) {
    if (name.starts_with(prefix)) copies[head + name.substr(prefix.size())] = tensor;
  }
  state.merge(copies);
}

void complete_state(const Model& model, StateDict& state, bool has_unfused_head) {
  absorb_biases(model, state);
  split_merged_branches(model, state);
  bool was_fused = false;
  for (const StateEntry& entry : model.layout().entries()) {
    if (!entry.is_stored || state.contains(entry.name)) continue;
    if (entry.role == Role::constant) state.merge(initial_state({entry}, 0));
    was_fused |= unfuse(entry, model, state);
  }
  std::erase_if(state,
                [](const auto& entry) { return entry.first.find(".rbr_reparam.") != std::string::npos; });
  if (!was_fused || has_unfused_head) return;
  restore_training_layers(model, state);
  for (auto& [name, tensor] : state) {
    if (name.ends_with(".implicit")) tensor = filled(tensor.shape(), neutral_value(name));
  }
}

std::string first_unused_weights(const Model& model, const StateDict& state) {
  std::set<std::string> used;
  for (const StateEntry& entry : model.layout().entries()) used.insert(entry.name);
  std::vector<std::string> side_branches;
  for (const std::string& branch : model.head().optional_branches())
    side_branches.push_back(model.file().head_prefix() + branch + ".");
  for (const auto& entry : state) {
    const std::string& name = entry.first;
    const bool is_aside = std::ranges::any_of(
        side_branches, [&](const std::string& branch) { return name.starts_with(branch); });
    if (used.contains(name) || is_aside) continue;
    if (name.ends_with(".weight")) return name;
    // Fusing leaves implicit layers that change nothing.
    if (name.ends_with(".implicit") && std::ranges::any_of(entry.second.to_doubles(), [&](double value) {
          return value != neutral_value(name);
        }))
      return name;
  }
  return "";
}

}  // namespace yoke
