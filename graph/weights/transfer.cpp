#include "graph/weights/transfer.h"

#include <algorithm>
#include <set>

namespace yoke {
namespace {

/// In lower case, and without blanks at its ends.
std::string normalized_name(const std::string& name) {
  const size_t first = name.find_first_not_of(" \t");
  std::string text =
      first == std::string::npos ? "" : name.substr(first, name.find_last_not_of(" \t") + 1 - first);
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

/// For each class, the source's that it continues; negative for none. The same spelling comes before one that
/// differs in case. Where the counts agree, a class whose name is new takes the one in its place, since it
/// has probably been renamed.
std::vector<int> match_classes(const std::vector<std::string>& theirs, const std::vector<std::string>& ours) {
  std::map<std::string, int> ids;
  std::map<std::string, int> normalized_ids;
  for (int id = 0; id < std::ssize(theirs); ++id) {
    ids.emplace(theirs[id], id);
    normalized_ids.emplace(normalized_name(theirs[id]), id);
  }
  std::set<std::string> wanted;
  for (const std::string& name : ours) wanted.insert(normalized_name(name));
  std::vector<int> matches;
  for (int id = 0; id < std::ssize(ours); ++id) {
    const bool has_counterpart = ours.size() == theirs.size();
    if (has_counterpart && theirs[id] == ours[id]) {
      matches.push_back(id);
    } else if (ids.contains(ours[id])) {
      matches.push_back(ids.at(ours[id]));
    } else if (const auto alike = normalized_ids.find(normalized_name(ours[id]));
               alike != normalized_ids.end()) {
      matches.push_back(alike->second);
    } else {
      matches.push_back(has_counterpart && !wanted.contains(normalized_name(theirs[id])) ? id : -1);
    }
  }
  return matches;
}

/// Copies the box rows of `source`, and the rows of each matched class. Returns false, and copies nothing, if
/// `source` is not the same tensor for `source_classes` classes.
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

/// Counts the parameters under `prefix` that `state` has in another shape. The head's rows
/// are left out, since they may be for other classes.
int count_misfits(const ModelFile& file, const StateDict& state, const std::string& prefix) {
  const Model model(file);
  return static_cast<int>(std::ranges::count_if(model.layout().entries(), [&](const StateEntry& entry) {
    const auto found = state.find(entry.name);
    return entry.name.starts_with(prefix) && entry.is_parameter() && entry.class_rows.groups == 0 &&
           found != state.end() && found->second.shape() != entry.shape;
  }));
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

ModelFile fit_widths(ModelFile file, const StateDict& state, int classes) {
  if (file.dialect->is_cfg) return file;
  const int head_outputs = file.head->output_channels(file, classes);
  if (ModelFile wide = file; file.has_layer_of_width(head_outputs)) {
    wide.unscaled_width = head_outputs;
    try {
      if (count_misfits(wide, state, "") < count_misfits(file, state, "")) file = std::move(wide);
    } catch (const InputError&) {
      // The weights cannot be from a network that does not build.
      return file;
    }
  }
  const std::optional<ModelFile> fitted = file.head->with_widths_of(file, state);
  const std::string head = file.head_prefix();
  if (!fitted || count_misfits(file, state, head) == 0) return file;
  return count_misfits(*fitted, state, head) == 0 ? *fitted : file;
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
