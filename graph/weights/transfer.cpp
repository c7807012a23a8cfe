#include "graph/weights/transfer.h"

#include <algorithm>
#include <set>

namespace yoke {
namespace {

/// For each class, the source's that it continues; negative for none. Where the counts agree, a class whose
/// name is new takes the one in its place, since it has probably been renamed.
std::vector<int> match_classes(const std::vector<std::string>& theirs, const std::vector<std::string>& ours) {
  std::map<std::string, int> ids;
  for (int id = 0; id < std::ssize(theirs); ++id) ids.emplace(theirs[id], id);
  const std::set<std::string> wanted(ours.begin(), ours.end());
  std::vector<int> matches;
  for (int id = 0; id < std::ssize(ours); ++id) {
    const bool has_counterpart = ours.size() == theirs.size();
    if (has_counterpart && theirs[id] == ours[id]) {
      matches.push_back(id);
    } else if (ids.contains(ours[id])) {
      matches.push_back(ids.at(ours[id]));
    } else {
      matches.push_back(has_counterpart && !wanted.contains(theirs[id]) ? id : -1);
    }
  }
  return matches;
}

/// Returns whether `source` is the same head for `source_classes`.
bool copy_class_rows(const HostTensor& source, int64_t source_classes, const ClassRows& layout,
                     const std::vector<int>& matches, HostTensor& tensor) {
  const int64_t period = layout.first + std::ssize(matches);
  const int64_t source_period = layout.first + source_classes;
  const int64_t row = tensor.type().elements() / (layout.groups * period);
  if (source.type().elements() != layout.groups * source_period * row) return false;
  const HostTensor from = source.cast(DType::f32);
  for (int64_t group = 0; group < layout.groups; ++group) {
    for (int64_t i = 0; i < period; ++i) {
      if (i >= layout.first && matches[i - layout.first] < 0) continue;
      const int64_t theirs = i < layout.first ? i : layout.first + matches[i - layout.first];
      std::copy_n(&from.as<float>()[(group * source_period + theirs) * row], row,
                  &tensor.as<float>()[(group * period + i) * row]);
    }
  }
  return true;
}

HostTensor filled(const Shape& shape, double value) {
  return {{DType::f32, shape}, std::vector(elements_of(shape), value)};
}

}  // namespace

std::optional<int> count_classes(const Model& model, const StateDict& state) {
  for (const StateEntry& entry : model.layout().entries()) {
    const auto found = state.find(entry.name);
    if (entry.class_rows.groups == 0 || entry.shape.size() != 1 || found == state.end()) continue;
    const int64_t classes =
        found->second.type().elements() / entry.class_rows.groups - entry.class_rows.first;
    if (classes > 0 && classes <= max_classes) return classes;
  }
  return std::nullopt;
}

void complete_state(const Model& model, StateDict& state) {
  for (const StateEntry& entry : model.layout().entries()) {
    if (entry.role == Role::constant && entry.is_stored && !state.contains(entry.name))
      state.merge(initial_state({entry}, 0));
    if (!entry.name.ends_with(".bn.bias") || state.contains(entry.name)) continue;
    const std::string conv = entry.name.substr(0, entry.name.size() - std::string_view("bn.bias").size());
    if (!state.contains(conv + "conv.bias")) continue;
    state[entry.name] = state.at(conv + "conv.bias");
    state[conv + "bn.weight"] = filled(entry.shape, 1);
    state[conv + "bn.running_mean"] = filled(entry.shape, 0);
    state[conv + "bn.running_var"] = filled(entry.shape, 1 - model.dialect().norm_epsilon);
  }
}

Transfer transfer_weights(const NamedState& source, const Model& model, const std::vector<std::string>& names,
                          StateDict& state) {
  const std::vector<int> matches = match_classes(source.names, names);
  Transfer transfer;
  for (const StateEntry& entry : model.layout().entries()) {
    if (entry.role >= Role::constant) continue;
    const auto found = source.state.find(entry.name);
    HostTensor& tensor = state.at(entry.name);
    if (found != source.state.end() && entry.class_rows.groups > 0 &&
        copy_class_rows(found->second, std::ssize(source.names), entry.class_rows, matches, tensor)) {
      if (!entry.is_filter()) continue;
      transfer.changes_classes = source.names != names;
      transfer.kept_classes =
          static_cast<int>(std::ranges::count_if(matches, [](int id) { return id >= 0; }));
    } else if (found != source.state.end() && found->second.shape() == tensor.shape()) {
      tensor = found->second;
    } else {
      transfer.fresh.push_back(entry.name);
    }
  }
  return transfer;
}

}  // namespace yoke
