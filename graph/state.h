// A model's parameters and buffers: under upstream's names in state dicts, and in one flat device buffer.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "engine/executor.h"
#include "engine/random.h"

namespace yoke {

/// In the order of the flat buffer. The first three are the optimiser's groups.
enum class Role {
  weight,     ///< trained, with weight decay
  gain,       ///< trained
  bias,       ///< trained, with its own warm-up
  frozen,     ///< a parameter that is not trained
  statistic,  ///< batch norms' running statistics
  constant,   ///< anchors
  counter,    ///< batches seen; only in state dicts
};

/// Where the classes lie in a head's filter or bias, so that fine-tuning can keep a class's rows. There are
/// `groups` runs of rows, one for each anchor. Each has `first` other rows, and then one row for each class.
struct ClassRows {
  int64_t groups = 0, first = 0;
};

struct StateEntry {
  std::string name;
  Role role;
  /// As PyTorch has it: filters are OIHW.
  Shape shape;
  /// As graphs see it: filters are OHWI, and may have more channels, which stay zero.
  Shape device_shape;
  /// The starting value of each element of `shape`, asked for in order.
  std::function<double(Random&, int64_t index)> initial;

  ClassRows class_rows = {};
  /// Whether state dicts have it. If not, it keeps its starting value.
  bool is_stored = true;
  /// If not empty, the entry whose random starting values this one repeats.
  std::string starts_like = {};

  bool is_trained() const { return role <= Role::bias; }
  bool is_parameter() const { return role <= Role::frozen || name.ends_with(".weight"); }
  /// Only filters are read in the activations' precision.
  bool is_filter() const { return device_shape.size() == 4; }
};

/// Entries by name, in PyTorch's layout.
using StateDict = NamedTensors;

StateDict initial_state(const std::vector<StateEntry>& entries, uint64_t seed);

/// An entry as graphs see it. Refuses a state dict that lacks it or has it in another shape.
HostTensor in_device_layout(const StateEntry& entry, const StateDict& state, DType dtype,
                            const std::string& prefix = "");
HostTensor in_pytorch_layout(const StateEntry& entry, HostTensor tensor);

/// Places entries in a buffer of [rows, row_width], each starting a row and grouped by role, so that one
/// kernel can update them all. Gradients and velocities have the same layout, but end after the trained
/// entries.
class StateLayout {
 public:
  static constexpr int64_t row_width = 128;

  explicit StateLayout(std::vector<StateEntry> entries);

  const std::vector<StateEntry>& entries() const { return entries_; }
  int64_t rows_through(Role role) const { return role_ends_.at(static_cast<size_t>(role)); }
  TensorType state_type(DType dtype) const { return {dtype, {rows_through(Role::constant), row_width}}; }
  TensorType trained_type(DType dtype) const { return {dtype, {rows_through(Role::bias), row_width}}; }

  /// How many rows from the start hold all filters, frozen ones included.
  int64_t filter_rows() const {
    const bool has_frozen = rows_through(Role::frozen) > rows_through(Role::bias);
    return rows_through(has_frozen ? Role::frozen : Role::weight);
  }
  /// Where the entry at that position starts; negative for a counter.
  int64_t first_row(size_t entry) const { return first_rows_[entry]; }

  /// Binds each entry that `flat` holds to its name, after `prefix`; of a 16-bit buffer, only the filters.
  void bind(const DeviceTensor& flat, const std::string& prefix, Bindings& bindings) const;
  /// Refuses a state dict that lacks an entry or has it in another shape.
  void load(const StateDict& state, const DeviceTensor& flat, const std::string& prefix = "") const;
  void load(const LazyTensors& state, const DeviceTensor& flat, const std::string& prefix) const;
  /// The entries that `flat` holds.
  LazyTensors save(const DeviceTensor& flat, const std::string& prefix = "") const;

 private:
  /// Calls `use(entry, part)` for each entry that `flat` holds.
  void for_each_part(const DeviceTensor& flat,
                     const std::function<void(const StateEntry&, const DeviceTensor&)>& use) const;

  std::vector<StateEntry> entries_;
  std::vector<int64_t> first_rows_;
  std::array<int64_t, static_cast<size_t>(Role::counter)> role_ends_{};
};

}  // namespace yoke
