// The forward pass and the input gradient as an implicit GEMM.
//
// A convolution is a matrix product in which each row of A is the window under one output pixel:
//
//                depth = taps x channels in            channels out
//               +--------------------------+       +-------+-------+---+       +-------+-------+---+
//     pixels    | window of pixel 0        |       | panel | panel |   |       |       |       |   |
//     of a      | window of pixel 1        |   x   |   0   |   1   |...|   =   |   output (NHWC)   |
//     tile      | ...                      |       |       |       |   |       |       |       |   |
//               +--------------------------+       +-------+-------+---+       +-------+-------+---+
//
// "Implicit" means that A is never written out, as im2col would. The input under a tile is copied once, with
// its padding, into a band (cpu_tiles.h). A window is then `kernel_height` contiguous runs in that band, so a
// row of A is only an offset. B is the filter, packed into panels of [tap][channel in][channel out]
// (cpu_filter_panels.h).
//
// The loops, from the outside in:
//
//     task: one tile and one group of panels      FilterGroups divides these among the threads
//       panel                                     packed at its first use by this thread
//         slice of the depth                      small enough for its weights to stay in cache
//           block of 6 or 8 pixels                multiply_block: sums in registers, then stored or added
//             k                                   one RegisterBlock::add_product, and one prefetch
//         epilogue                                bias and activation, while the results are in cache
//
// Each thread's slab of the workspace is [packed panels of one group][band].
//
// When you change it: one thread sums each output, in an order that depends on the depth slices alone. So
// tile sizes and thread counts do not change a result, but `slice_bytes` does.
#pragma once

#include "ops/conv/cpu_epilogue.h"
#include "ops/conv/cpu_filter_groups.h"
#include "ops/conv/cpu_filter_panels.h"

namespace yoke {

/// Where a convolution puts output pixel (y, x): at (top + y * step, left + x * step) in maps of `height` x
/// `width`.
struct OutputLayout {
  int64_t height, width, top = 0, left = 0, step = 1;
};

template <class T>
class ImplicitGemm {
 public:
  ImplicitGemm(const Sweep& sweep, int64_t in_channels, int64_t out_channels, const FilterLayout& filter,
               const OutputLayout& output, int threads)
      : in_channels_(in_channels),
        out_channels_(out_channels),
        filter_(filter),
        output_(output),
        threads_(threads) {
    const int64_t pixel_bytes = in_channels * sweep.stride * sweep.stride * static_cast<int64_t>(sizeof(T));
    const int64_t panels = ceil_div(out_channels, panel_width<T>);
    const int64_t all_pixels = sweep.out_rows() * sweep.out_width;
    const int64_t fits_cache = tile_input_bytes / pixel_bytes;
    const int64_t balances_load = all_pixels / (threads * tasks_per_thread);
    const int64_t preferred = std::clamp(std::min(fits_cache, balances_load), min_pixels, Tiling::max_pixels);
    // Tiles shrink below that only if a thread would be idle. A multiple of 24 fills blocks of 6 or 8 rows.
    const int64_t pixels_per_thread = ceil_div(all_pixels, ceil_div(threads, panels));
    tiling_ = Tiling(sweep, std::min(preferred / 24 * 24, round_up(pixels_per_thread, 24)));
    constexpr int64_t element_bytes = sizeof(T);
    groups_ = FilterGroups({.blocks = tiling_.count(),
                            .panels = panels,
                            .panel_bytes = filter.is_packed ? 0 : panel_size() * element_bytes,
                            .input_bytes = all_pixels * pixel_bytes},
                           threads);
  }

  size_t workspace_bytes() const {
    return Launch::slabs_bytes((packed_size() + band_size()) * sizeof(T), threads_);
  }

  void run(const Launch& launch, Rows<const T> input, const T* filter, const Epilogue<T>& epilogue) const {
    groups_.run(launch, [&](const FilterGroups::Task& task) {
      const Rows<T> panels{launch.slab<T>(task.thread), panel_size()};
      const Tile tile = tiling_[task.block];
      PatchWindows<T> windows;
      locate_inputs(tile, input, panels.data + packed_size(), windows);
      Destinations destinations;
      locate_outputs(tile, epilogue.output, destinations);
      // A thread usually goes on to the next tile.
      Prefetcher prefetcher;
      if (task.block + 1 < tiling_.count())
        queue_prefetch({sweep(), tiling_[task.block + 1]}, input, in_channels_, prefetcher);
      for (int64_t panel = task.first_panel; panel < task.end_panel; ++panel) {
        const int64_t column = panel * panel_width<T>;
        const T* weights = filter_.is_packed ? filter + column * depth() : panels[panel - task.first_panel];
        if (task.must_pack && !filter_.is_packed) {
          filter_.pack(filter, {out_channels_, sweep().kernel_height, sweep().kernel_width, in_channels_},
                       column, panels[panel - task.first_panel]);
        }
        const std::span<T* const> pixels(destinations.data(), tile.pixels());
        with_block_vectors<T>(out_channels_ - column, [&](auto vectors) {
          multiply<vectors>(windows, pixels, weights, column, epilogue.add, prefetcher);
        });
        epilogue.apply(pixels, column, column, std::min(panel_width<T>, out_channels_ - column));
      }
    });
  }

 private:
  using Destinations = std::array<T*, Tiling::max_pixels>;
  static constexpr int64_t tasks_per_thread = 4;
  /// The vector products that a core could do while it waits for a line of memory.
  static constexpr int64_t memory_latency_products = 1000;
  static constexpr int64_t min_pixels = 120;
  static constexpr int64_t tile_input_bytes = 128 << 10;
  /// How much of a panel is used for all pixels before moving on.
  static constexpr int64_t slice_bytes = 128 << 10;

  const Sweep& sweep() const { return tiling_.sweep(); }
  int64_t taps() const { return sweep().kernel_height * sweep().kernel_width; }
  int64_t depth() const { return taps() * in_channels_; }
  int64_t panel_size() const {
    return depth() * std::min(panel_width<T>, round_up(out_channels_, Pack<T>::width));
  }
  int64_t packed_size() const { return filter_.is_packed ? 0 : groups_.group_panels() * panel_size(); }
  /// Over a single unpadded row, one-pixel windows can be read in place, with no band.
  bool reads_in_place() const {
    return taps() == 1 && sweep().out_rows() == 1 && sweep().stride == 1 && sweep().pad_top == 0 &&
           sweep().pad_left == 0 && sweep().out_width <= sweep().width;
  }
  int64_t band_size() const {
    return reads_in_place()
               ? 0
               : round_up(tiling_.band_pixels() * staged_pitch(sweep(), in_channels_), panel_width<T>);
  }

  void locate_inputs(const Tile& tile, Rows<const T> input, T* band, PatchWindows<T>& windows) const {
    if (!reads_in_place()) return stage_band(sweep(), tile, input, in_channels_, band, windows);
    locate_in_place(tile, input, windows);
  }

  void locate_outputs(const Tile& tile, Rows<T> output, Destinations& destinations) const {
    for (int64_t row = tile.row, pixel = 0; row < tile.row + tile.rows; ++row) {
      const int64_t y =
          row / sweep().out_height * output_.height + output_.top + row % sweep().out_height * output_.step;
      for (int64_t column = tile.column; column < tile.column + tile.columns; ++column) {
        destinations[pixel++] = output[y * output_.width + output_.left + column * output_.step];
      }
    }
  }

  /// A slice of the depth: `runs` rows of the window, `length` values of each, from `offset` in the window.
  struct DepthSlice {
    int64_t offset, runs, length;
    const T* weights;
    /// Cache lines of the next slice's weights, to prefetch one for each k. Null for none.
    const T* next;
  };

  /// Multiplies all pixels of a tile by one panel.
  template <int Vectors>
  void multiply(const PatchWindows<T>& windows, std::span<T* const> destinations, const T* panel,
                int64_t column, bool add, Prefetcher& prefetcher) const {
    using B = RegisterBlock<T, Vectors>;
    constexpr int64_t most_depth = slice_bytes / (B::width * static_cast<int64_t>(sizeof(T)));
    const int64_t pixels = std::ssize(destinations);
    const int64_t run = sweep().kernel_width * in_channels_;
    // A slice is several whole runs if they fit, and otherwise an even piece of one.
    const int64_t length = ceil_div(run, ceil_div(run, most_depth));
    const int64_t runs = length < run ? 1 : most_depth / run;
    const bool is_filter_uncached = depth() * out_channels_ * sizeof(T) > cached_filter_bytes;
    for (int64_t row = 0; row < sweep().kernel_height; row += runs) {
      for (int64_t start = 0; start < run; start += length, add = true) {
        DepthSlice slice{.offset = row * windows.row_step + start,
                         .runs = std::min(runs, sweep().kernel_height - row),
                         .length = std::min(length, run - start),
                         .weights = panel + (row * run + start) * B::width,
                         .next = nullptr};
        const int64_t turns = slice.runs * slice.length;
        // How many pixels ahead the outputs are prefetched.
        const int64_t lead = B::rows + memory_latency_products / (turns * Vectors);
        for (int64_t pixel = 0, line = 0, fetched = 0; pixel < pixels;
             pixel += B::rows, line += cache_line_size<T>) {
          // The first few blocks prefetch the next slice's weights between them.
          slice.next =
              is_filter_uncached && line < B::width ? slice.weights + turns * (B::width + line) : nullptr;
          for (; fetched < std::min(pixels, pixel + lead); ++fetched) {
            for (int64_t at = 0; at < B::width; at += cache_line_size<T>)
              __builtin_prefetch(destinations[fetched] + column + at, 1);
          }
          multiply_block<Vectors>(windows, slice, pixel, pixels - pixel, &destinations[pixel], column, add,
                                  prefetcher);
        }
      }
    }
  }

  template <int Vectors>
  [[gnu::noinline, gnu::flatten]] void multiply_block(const PatchWindows<T>& windows, const DepthSlice& slice,
                                                      int64_t pixel, int64_t pixels_left,
                                                      T* const* destinations, int64_t column, bool add,
                                                      Prefetcher& prefetcher) const {
    using B = RegisterBlock<T, Vectors>;
    // Rows past the last pixel repeat it, so that they read valid memory.
    const T* inputs[B::rows];
#pragma GCC unroll 8
    for (int row = 0; row < B::rows; ++row) {
      const int64_t inside = std::min<int64_t>(row, pixels_left - 1);
      inputs[row] = windows.data + slice.offset + windows.offsets[pixel + inside];
    }
    B block;
    const T* weights = slice.weights;
    const auto loop = [&](auto prefetch) {
      for (int64_t run = 0, start = 0, turn = 0; run < slice.runs; ++run, start += windows.row_step) {
        for (int64_t k = start; k < start + slice.length; ++k, weights += B::width) {
          prefetch(turn++);
          block.add_product([&](int row) { return inputs[row][k]; }, weights);
        }
      }
    };
    if (Vectors == max_block_vectors && slice.next != nullptr) {
      loop([next = slice.next](int64_t turn) { __builtin_prefetch(next + turn * cache_line_size<T>, 0, 2); });
    } else {
      prefetcher.during(slice.runs * slice.length, loop);
    }

    const int64_t columns = std::min(B::width, out_channels_ - column);
    if (pixels_left >= B::rows && columns == B::width) {
      return block.store([&](int row) { return destinations[row] + column; }, add);
    }
    // A partial block goes through a buffer, so that nothing is written outside the output.
    T edge[B::rows][B::width];
    block.store([&](int row) { return edge[row]; }, false);
    for (int64_t row = 0; row < std::min<int64_t>(B::rows, pixels_left); ++row) {
      T* to = destinations[row] + column;
      for_each_lanes<T>(columns, [&](auto lanes) {
        lanes.store(to, add ? lanes.load(edge[row]) + lanes.load(to) : lanes.load(edge[row]));
      });
    }
  }

  int64_t in_channels_, out_channels_;
  FilterLayout filter_;
  OutputLayout output_;
  int threads_;
  Tiling tiling_;
  FilterGroups groups_;
};

}  // namespace yoke
