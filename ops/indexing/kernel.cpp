#include "engine/kernel.h"

#include "ops/axis_split.h"
#include "ops/indexing/op.h"
#include "ops/rows.h"

namespace yoke {
namespace {

/// The position that an index stands for, or `size` if it is out of range or NaN.
template <class T>
YOKE_HD int64_t position_or_size(T index, int64_t size) {
  return index >= 0 && index < static_cast<T>(size) ? static_cast<int64_t>(index) : size;
}

template <class S>
struct GatherKernel {
  Gather op;

  void run(const Launch& launch) const {
    const AxisSplit from(launch.input(0).type.shape, op.axis);
    const AxisSplit to(launch.output().type.shape, op.axis);
    const S* x = launch.in<S>(0).data;
    const Real<S>* indices = launch.in<Real<S>>(1).data;
    S* y = launch.out<S>().data;
    launch.for_each(launch.output().type.elements(), [=] YOKE_KERNEL(int64_t i) {
      const int64_t position = position_or_size(indices[i], from.count);
      const Rows<const S> line = from.line(x, i / (to.count * to.inner));
      y[i] = position < from.count ? line[position][i % to.inner] : static_cast<S>(0.0F);
    });
  }
};

// The gradient adds up the elements of dy that have the same index. Floating-point atomics would add them in
// a different order each time, and one GPU thread for each index would be slow if many are the same. So each
// line of picks along the axis is sorted by index, and equal indices are then summed as a tree:
//
//     indices    2  0  2  2  0            dy         a  b  c  d  e
//     sorted     0  0  2  2  2            sorted dy  b  e  a  c  d
//                                         sums       b+e   (a+c)+d      dx = [b+e, 0, (a+c)+d]
//
// Both take a pass for each doubling of the length, and in a pass a thread does one binary search at most.

/// A pick's index in the upper half and its position in the lower, so that no two keys of a line are equal.
using PickKey = int64_t;
constexpr int pick_position_bits = 32;

YOKE_HD inline int64_t index_of_pick(PickKey key) {
  return key >> pick_position_bits;
}

/// The first position from `begin` to `end` whose key is not below `key`; `end` if there is none.
YOKE_HD inline int64_t lower_bound_of_pick(const PickKey* keys, int64_t begin, int64_t end, PickKey key) {
  while (begin < end) {
    const int64_t middle = (begin + end) / 2;
    if (keys[middle] < key) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

/// A merge sort of each of `lines` of `length` keys. Returns whichever of the two buffers holds the result.
const PickKey* sort_picks(const Launch& launch, int64_t lines, int64_t length, PickKey* keys,
                          PickKey* spare) {
  for (int64_t run = 1; run < length; run *= 2) {
    // A key moves to its rank in its own sorted run plus its rank in the run that it is merged with.
    launch.for_each(lines * length, [=] YOKE_KERNEL(int64_t i) {
      const int64_t position = i % length;
      const int64_t line_start = i - position;
      const int64_t pair_start = position / (2 * run) * (2 * run);
      const int64_t other_start = std::min(length, ((position / run) ^ 1) * run);
      const int64_t other_end = std::min(length, other_start + run);
      const int64_t below =
          lower_bound_of_pick(keys + line_start, other_start, other_end, keys[i]) - other_start;
      spare[line_start + pair_start + position % run + below] = keys[i];
    });
    std::swap(keys, spare);
  }
  return keys;
}

/// Leaves the sum of the terms of each index with that index's first key.
template <class T>
void sum_equal_picks(const Launch& launch, int64_t lines, int64_t length, const PickKey* keys, T* terms) {
  // Before a pass, that holds within every block of `run` keys. The pass joins the blocks in pairs, and only
  // the index that spans the middle of a pair has a sum in both.
  for (int64_t run = 1; run < length; run *= 2) {
    const int64_t pairs = ceil_div(length - run, 2 * run);
    launch.for_each(lines * pairs, [=] YOKE_KERNEL(int64_t i) {
      const int64_t middle = i / pairs * length + i % pairs * 2 * run + run;
      const PickKey lowest_key = index_of_pick(keys[middle]) << pick_position_bits;
      const int64_t first = lower_bound_of_pick(keys, middle - run, middle, lowest_key);
      if (first < middle) terms[first] += terms[middle];
    });
  }
}

template <class S>
struct GatherGradKernel {
  GatherGrad op;

  size_t workspace_bytes(const Node& node) const {
    return node.input_types[0].elements() * (2 * sizeof(PickKey) + sizeof(Real<S>));
  }

  void run(const Launch& launch) const {
    using T = Real<S>;
    const AxisSplit picks(launch.input(0).type.shape, op.axis);
    const AxisSplit result(launch.output().type.shape, op.axis);
    const S* dy = launch.in<S>(0).data;
    const T* indices = launch.in<T>(1).data;
    S* dx = launch.out<S>().data;
    // The workspace is [line, position], with a line for each outer and inner index.
    const int64_t lines = picks.outer * picks.inner;
    const int64_t count = lines * picks.count;
    auto* keys = launch.workspace<PickKey>();
    T* terms = launch.workspace<T>(2 * count * sizeof(PickKey));

    launch.for_each(count, [=] YOKE_KERNEL(int64_t i) {
      const int64_t line = i / picks.count;
      const int64_t position = i % picks.count;
      const T index = picks.line(indices, line / picks.inner)[position][line % picks.inner];
      keys[i] = (position_or_size(index, result.count) << pick_position_bits) + position;
    });
    const PickKey* sorted = sort_picks(launch, lines, picks.count, keys, keys + count);
    launch.for_each(count, [=] YOKE_KERNEL(int64_t i) {
      const int64_t line = i / picks.count;
      const int64_t position = sorted[i] - (index_of_pick(sorted[i]) << pick_position_bits);
      terms[i] = static_cast<T>(picks.line(dy, line / picks.inner)[position][line % picks.inner]);
    });
    sum_equal_picks(launch, lines, picks.count, sorted, terms);

    fill_rows<S>(launch, launch.output().type, launch.out<S>(), 0);
    launch.for_each(count, [=] YOKE_KERNEL(int64_t i) {
      const int64_t line = i / picks.count;
      const int64_t index = index_of_pick(sorted[i]);
      const bool is_first = i % picks.count == 0 || index_of_pick(sorted[i - 1]) != index;
      if (is_first && index < result.count) {
        result.line(dx, line / picks.inner)[index][line % picks.inner] = static_cast<S>(terms[i]);
      }
    });
  }
};

const RegisterKernels<GatherKernel, GatherGradKernel> indexing_kernels;

}  // namespace
}  // namespace yoke
