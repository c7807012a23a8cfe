#include "graph/state.h"

#include <algorithm>

#include "engine/activity.h"
#include "engine/portable.h"

namespace yoke {
namespace {

/// The entry's shape in the device's order of dimensions, without padding.
Shape unpadded_shape(const StateEntry& entry) {
  const Shape& s = entry.shape;
  if (entry.is_filter()) return s.size() == 4 ? Shape{s[0], s[2], s[3], s[1]} : Shape{s[0], 1, 1, s[1]};
  return entry.device_shape.size() == 1 ? Shape{elements_of(s)} : s;
}

bool is_permuted(const StateEntry& entry) {
  return entry.is_filter() && entry.shape.size() == 4;
}

/// Crops or pads with zeros, in the first and last dimensions.
HostTensor resized(HostTensor tensor, const Shape& shape) {
  if (tensor.shape() == shape) return tensor;
  HostTensor result({tensor.type().dtype, shape});
  const size_t from_row = tensor.bytes().size() / tensor.type().rows();
  const size_t to_row = result.bytes().size() / result.type().rows();
  for (int64_t row = 0; row < std::min(tensor.type().rows(), result.type().rows()); ++row) {
    std::copy_n(&tensor.bytes()[row * from_row], std::min(from_row, to_row), &result.bytes()[row * to_row]);
  }
  return result;
}

}  // namespace

StateDict initial_state(const std::vector<StateEntry>& entries, uint64_t seed) {
  StateDict state;
  for (const StateEntry& entry : entries) {
    if (entry.role == Role::counter) continue;
    Random random(seed, entry.starts_like.empty() ? entry.name : entry.starts_like);
    HostTensor tensor({DType::f32, entry.shape});
    int64_t index = 0;
    for (float& value : tensor.as<float>()) value = static_cast<float>(entry.initial(random, index++));
    state[entry.name] = std::move(tensor);
    note_activity();
  }
  return state;
}

HostTensor in_device_layout(const StateEntry& entry, const StateDict& state, DType dtype,
                            const std::string& prefix) {
  if (!entry.is_stored) return initial_state({entry}, 0).at(entry.name).cast(dtype);
  const auto found = state.find(prefix + entry.name);
  require(found != state.end(), "the weights lack {}", prefix + entry.name);
  require(found->second.shape() == entry.shape, "{} is {} in the weights but {} in the model", entry.name,
          to_string(found->second.shape()), to_string(entry.shape));
  HostTensor tensor = found->second.cast(dtype);
  tensor = is_permuted(entry) ? tensor.permuted({0, 2, 3, 1}) : tensor.reshaped(unpadded_shape(entry));
  return resized(std::move(tensor), entry.device_shape);
}

HostTensor in_pytorch_layout(const StateEntry& entry, HostTensor tensor) {
  tensor = resized(std::move(tensor), unpadded_shape(entry));
  return is_permuted(entry) ? tensor.permuted({0, 3, 1, 2}) : tensor.reshaped(entry.shape);
}

StateLayout::StateLayout(std::vector<StateEntry> entries)
    : entries_(std::move(entries)), first_rows_(entries_.size(), -1) {
  int64_t row = 0;
  for (size_t role = 0; role < role_ends_.size(); ++role) {
    for (size_t i = 0; i < entries_.size(); ++i) {
      if (static_cast<size_t>(entries_[i].role) != role) continue;
      first_rows_[i] = row;
      row += ceil_div(elements_of(entries_[i].device_shape), row_width);
    }
    role_ends_[role] = row;
  }
}

void StateLayout::for_each_part(
    const DeviceTensor& flat, const std::function<void(const StateEntry&, const DeviceTensor&)>& use) const {
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (first_rows_[i] < 0 || first_rows_[i] >= flat.type().rows()) continue;
    use(entries_[i], flat.subtensor(first_rows_[i] * row_width, entries_[i].device_shape));
  }
}

void StateLayout::bind(const DeviceTensor& flat, const std::string& prefix, Bindings& bindings) const {
  for_each_part(flat, [&](const StateEntry& entry, const DeviceTensor& part) {
    if (entry.is_filter() || size_of(part.type().dtype) > 2)
      bindings.insert_or_assign(prefix + entry.name, part);
  });
}

void StateLayout::load(const StateDict& state, const DeviceTensor& flat, const std::string& prefix) const {
  for_each_part(flat, [&](const StateEntry& entry, const DeviceTensor& part) {
    part.upload(in_device_layout(entry, state, part.type().dtype, prefix));
  });
}

void StateLayout::load(const LazyTensors& state, const DeviceTensor& flat, const std::string& prefix) const {
  for_each_part(flat, [&](const StateEntry& entry, const DeviceTensor& part) {
    StateDict one;
    if (const auto found = state.find(prefix + entry.name); found != state.end())
      one[found->first] = found->second.fetch();
    part.upload(in_device_layout(entry, one, part.type().dtype, prefix));
  });
}

LazyTensors StateLayout::save(const DeviceTensor& flat, const std::string& prefix) const {
  LazyTensors state;
  for_each_part(flat, [&](const StateEntry& entry, const DeviceTensor& part) {
    if (!entry.is_stored) return;
    state[prefix + entry.name] = {{part.type().dtype, entry.shape},
                                  [&entry, part] { return in_pytorch_layout(entry, part.download()); }};
  });
  return state;
}

}  // namespace yoke
