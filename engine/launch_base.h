#pragma once

#include <array>
#include <type_traits>

#include "engine/device.h"
#include "engine/portable.h"

namespace yoke {

template <class...>
struct TypeList {};

template <class S>
constexpr DType element_dtype = dtype_of<S>();

/// The type that arithmetic is done in, for elements that are stored as S.
template <class S>
using Real = std::conditional_t<std::is_same_v<S, double>, double, float>;

inline PixelGrid pixels_of(const TensorType& nhwc) {
  return {static_cast<int>(nhwc.shape[1]), static_cast<int>(nhwc.shape[2])};
}

/// The `prepare` of a kernel that has no per-channel constants.
struct NoConstants {
  template <class Lanes>
  YOKE_HD int operator()(Lanes /*lanes*/) const {
    return 0;
  }
};

/// A body for `map_channels`, or a term for `sum_channels`, in two stages. `fetch(row, lanes)` only loads,
/// and `finish` gets its result before the usual arguments. A GPU thread then fetches several rows before it
/// finishes one, which keeps the memory busy.
template <class Fetch, class Finish>
struct Staged {
  Fetch fetch;
  Finish finish;

  template <class Lanes, class... Rest>
  YOKE_KERNEL void operator()(int64_t row, Lanes lanes, Rest&... rest) const {
    finish(fetch(row, lanes), row, lanes, rest...);
  }
};
template <class Fetch, class Finish>
Staged(Fetch, Finish) -> Staged<Fetch, Finish>;

/// The first stages, for one tensor and for two.
template <class S>
struct FetchOne {
  static constexpr int tensors = 1;
  Rows<const S> x;

  template <class Lanes>
  YOKE_KERNEL auto operator()(int64_t row, Lanes lanes) const {
    return lanes.load(x[row]);
  }
};

template <class S>
struct FetchBoth {
  static constexpr int tensors = 2;
  Rows<const S> a, b;

  template <class Lanes>
  YOKE_KERNEL auto operator()(int64_t row, Lanes lanes) const {
    return std::array{lanes.load(a[row]), lanes.load(b[row])};
  }
};

/// On a GPU, a body for `map_channels` or `sum_channels` is compiled twice: for wide accesses of 16 bytes,
/// and for single elements. A kernel that has asked `launch.is_wide<S>(channels)` can say which of them it
/// needs.
enum class Access { either, wide, narrow };

/// Typed access to a node's operands. Each back end's `Launch` adds these ways to run code on them:
///
/// - `for_each(count, body, grain)` calls `body(index)`, handing a CPU thread at least `grain` at a time.
/// - `map_channels<S>(rows, channels, body)` calls `body(row, lanes)` for every SIMD group of channels.
///   `lanes.load(row_pointer)` and `lanes.store(row_pointer, pack)` move that group, converting as needed.
/// - `sum_channels<S, N>(rows, channels, prepare, term, finish)` totals over all rows, in a fixed order,
///   what `term(row, lanes, prepared, sums)` adds to its N packs, and then calls `finish(channel, totals)`
///   with N doubles. It needs `sum_workspace_bytes<S, N>` of workspace.
/// - `for_each_team(count, body, threads)` calls `body(index, team)`, for work that is too long for one GPU
///   thread. There a `Team` is a block of `threads`, which all run the body; on a CPU it is one thread.
/// - `map_lines<S>(rows, channels, length, body)` calls `body(row, lanes, team)`: `map_channels` with a team
///   for each group of channels, sized for a loop of `length`.
///
/// `team.for_each(count, visit)` divides the indices among the members. `team.reduce(value, combine)` gives
/// every member the combination of all members' values, in a fixed order; it is a barrier, so all must reach
/// it. `team.is_leader()` holds for one member.
///
/// `prepare(lanes)` loads per-channel constants once for many rows. `map_channels` takes one too, before
/// its body, which then gets the result as a third argument. `map_rows<S>(rows, channels, locate, body)` is
/// its counterpart for what depends on the row alone: it calls `body(locate(row), lanes)`.
class LaunchBase {
 public:
  explicit LaunchBase(const Operands& operands) : operands_(operands) {}

  size_t input_count() const { return operands_.inputs.size(); }
  const TensorView& input(size_t index) const { return operands_.inputs[index]; }
  const TensorView& output(size_t index = 0) const { return operands_.outputs[index]; }

  /// The rows of an input. Their `data` is null for an optional input that is absent.
  template <class T>
  Rows<const T> in(size_t index) const {
    return index < input_count() ? rows_of<const T>(input(index)) : Rows<const T>{};
  }
  template <class T>
  Rows<T> out(size_t index = 0) const {
    return rows_of<T>(output(index));
  }
  /// An input that an effect writes.
  template <class T>
  Rows<T> state(size_t index) const {
    return rows_of<T>(input(index));
  }
  template <class T>
  T* workspace(size_t byte_offset = 0) const {
    return reinterpret_cast<T*>(static_cast<std::byte*>(operands_.workspace) + byte_offset);
  }

 protected:
  const Operands& operands() const { return operands_; }

 private:
  template <class T>
  static Rows<T> rows_of(const TensorView& view) {
    return {static_cast<T*>(view.data), view.pitch};
  }

  const Operands& operands_;
};

}  // namespace yoke
