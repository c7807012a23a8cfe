// The filter gradient as a GEMM whose depth is the pixels of the whole batch:
//
//                          pixels                channels out          channels out
//     taps x          +--------------+           +--------+            +--------+
//     channels in     | windows of x |    x      |   dy   |  pixels =  |  sums  |
//                     +--------------+           +--------+            +--------+
//
// The result is small and the depth is huge, so the work is divided in two ways:
//
// - The filter is cut into patches of input and output channels, whose sums stay in cache.
// - If that leaves too few tasks for the threads, the pixels are cut into splits too ("split-K").
//
// A `Method`, DirectSums or WinogradSums, sums one patch over a range of chunks of pixels. Each thread's slab
// of the workspace is [the method's scratch][the sums of its tasks]. At the end, the sums are transposed to
// OHWI.
//
// When you change it: the number of splits depends on the number of threads, and so does the rounding of the
// result. Nothing else in training does.
#pragma once

#include "engine/cpu/launch.h"
#include "ops/conv/cpu_micro_kernel.h"
#include "ops/conv/cpu_tiles.h"

namespace yoke {

/// Some input and output channels of a filter, with all its taps: `ins` channels from `in` on, and `outs`
/// from `out` on.
struct Patch {
  int64_t in, ins, out, outs;
};

/// How a filter is cut into patches, and how a patch's sums lie in memory: [panel][tap row][tap column and
/// channel in][channel out]. The last block of a tap row may overhang it, so each has spare rows.
template <class T>
class Patches {
 public:
  Patches(const ConvShape& shape, int64_t most_ins, int64_t most_outs)
      : shape_(shape),
        ins_(std::min(shape.in_channels, even_piece(shape.in_channels, most_ins, 16))),
        outs_(std::min(round_up(shape.out_channels, Pack<T>::width),
                       even_piece(shape.out_channels, most_outs, panel_width<T>))) {}

  /// Patches with the longer side halved, unless that would leave too little for a register block.
  Patches halved() const {
    if (outs_ > panel_width<T> && (outs_ >= ins_ || ins_ <= 32)) return {shape_, ins_, ceil_div(outs_, 2)};
    return {shape_, ins_ > 32 ? ceil_div(ins_, 2) : ins_, outs_};
  }

  int64_t most_ins() const { return ins_; }
  int64_t most_outs() const { return outs_; }
  int64_t count() const { return ceil_div(shape_.in_channels, ins_) * across(); }
  Patch operator[](int64_t index) const {
    const int64_t in = index / across() * ins_;
    const int64_t out = index % across() * outs_;
    return {.in = in,
            .ins = std::min(ins_, shape_.in_channels - in),
            .out = out,
            .outs = std::min(outs_, shape_.out_channels - out)};
  }

  int64_t sums_size() const { return shape_.kernel_height * run_rows() * outs_; }
  /// The sums of one tap in the panel that starts at `column`, as [in][out].
  Rows<T> tap_sums(T* sums, const Patch& patch, int64_t column, int64_t tap_row, int64_t tap_column) const {
    const int64_t width = round_up(std::min(panel_width<T>, patch.outs - column), Pack<T>::width);
    return {sums + column * shape_.kernel_height * run_rows() +
                (tap_row * run_rows() + tap_column * patch.ins) * width,
            width};
  }

  void write(const Patch& patch, T* sums, T* dfilter) const {
    const int64_t taps = shape_.kernel_height * shape_.kernel_width;
    const Rows<T> filters{dfilter + patch.in, taps * shape_.in_channels};
    for (int64_t column = 0; column < patch.outs; column += panel_width<T>) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        const Rows<T> from =
            tap_sums(sums, patch, column, tap / shape_.kernel_width, tap % shape_.kernel_width);
        transpose<T>({from.data, from.pitch},
                     {filters[patch.out + column] + tap * shape_.in_channels, filters.pitch}, patch.ins,
                     std::min(panel_width<T>, patch.outs - column));
      }
    }
  }

 private:
  static int64_t even_piece(int64_t total, int64_t most, int64_t multiple) {
    return round_up(ceil_div(total, ceil_div(total, most)), multiple);
  }
  int64_t across() const { return ceil_div(shape_.out_channels, outs_); }
  int64_t run_rows() const { return shape_.kernel_width * ins_ + max_block_rows; }

  ConvShape shape_;
  int64_t ins_, outs_;
};

/// In each task, `Method` sums one patch over one split of the pixels. The splits are added in order at the
/// end, so the result does not depend on which thread ran what.
template <class T, class Method>
class FilterGradient {
 public:
  FilterGradient(const ConvShape& shape, int threads) : method_(shape), threads_(threads) {
    // A split that is much shorter costs more to add up than to sum.
    const int64_t long_splits = std::max<int64_t>(1, method_.chunks() / 4);
    while (patches().count() * long_splits < threads && patches().halved().count() > patches().count())
      method_.patches = patches().halved();
    splits_ = std::min(method_.chunks(), ceil_div(threads * tasks_per_thread, patches().count()));
  }

  size_t workspace_bytes() const {
    return Launch::slabs_bytes((method_.scratch_size() + sums_per_slab() * patches().sums_size()) * sizeof(T),
                               threads_);
  }

  void run(const Launch& launch, Rows<const T> x, Rows<const T> dy, T* dfilter) const {
    const int64_t count = patches().count();
    // A task's sums lie in the slab of the thread that usually runs it.
    const auto sums = [&](int64_t index) {
      return launch.slab<T>(index / sums_per_slab()) + method_.scratch_size() +
             index % sums_per_slab() * patches().sums_size();
    };
    // Neighbouring tasks read the same pixels, which then come from cache.
    launch.threads().run(splits_ * count, [&](int64_t task, int thread) {
      const Patch patch = patches()[task % count];
      const int64_t split = task / count;
      T* own = sums(splits_ == 1 ? thread : task);
      method_.sum(patch, split * method_.chunks() / splits_, (split + 1) * method_.chunks() / splits_,
                  {x.data + patch.in, x.pitch}, {dy.data + patch.out, dy.pitch}, launch.slab<T>(thread), own);
      if (splits_ == 1) patches().write(patch, own, dfilter);
    });
    if (splits_ == 1) return;
    // Add each patch's splits into its first. Large sums are cut into pieces, so that every thread has work.
    const int64_t size = patches().sums_size();
    const int64_t pieces = std::min(ceil_div(threads_, count), ceil_div(size * splits_, piece_values));
    const int64_t piece = round_up(ceil_div(size, pieces), panel_width<T>);
    launch.threads().run(count * pieces, [&](int64_t task, int /*thread*/) {
      const int64_t first = task % pieces * piece;
      T* total = sums(task / pieces);
      for (int64_t split = 1; split < splits_; ++split) {
        const T* more = sums(split * count + task / pieces);
        for_each_lanes<T>(first, std::min(size, first + piece),
                          [&](auto lanes) { lanes.store(total, lanes.load(total) + lanes.load(more)); });
      }
      if (pieces == 1) patches().write(patches()[task], total, dfilter);
    });
    launch.threads().run(pieces == 1 ? 0 : count, [&](int64_t index, int /*thread*/) {
      patches().write(patches()[index], sums(index), dfilter);
    });
  }

 private:
  static constexpr int64_t tasks_per_thread = 2, piece_values = 32 << 10;

  const Patches<T>& patches() const { return method_.patches; }
  int64_t sums_per_slab() const { return splits_ == 1 ? 1 : ceil_div(splits_ * patches().count(), threads_); }

  Method method_;
  int threads_;
  int64_t splits_;
};

}  // namespace yoke
