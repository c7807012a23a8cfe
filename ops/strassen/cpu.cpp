// One level of Strassen's method. The pixels and the filter are each cut into quarters:
//
//                   channels in                        channels out
//                  first  second                     panel 2i  panel 2i+1
//     even pixel  [  a      b  ]   x   first half   [   a          b     ]
//     odd pixel   [  c      d  ]       second half  [   c          d     ]
//
// Seven sums of each factor's quarters are multiplied, as seven GEMMs on ops/conv/cpu_micro_kernel.h. The
// four quarters of the output are sums of those products. Each thread's slab of the workspace is:
//
//     sums      [product][pair of pixels][half of the channels in]
//     results   [product][pair of pixels][channel out of one panel]
#include "ops/activation/cpu.h"

#include "engine/kernel.h"
#include "ops/conv/cpu_filter_groups.h"
#include "ops/conv/cpu_filter_panels.h"
#include "ops/strassen/op.h"

namespace yoke {
namespace {

constexpr int strassen_products = 7;

// Each takes or gives the quarters of a matrix, row by row.
template <class V>
std::array<V, strassen_products> from_inputs(V a, V b, V c, V d) {
  return {a + d, c + d, a, d, a + b, c - a, b - d};
}
template <class V>
std::array<V, strassen_products> from_filter(V a, V b, V c, V d) {
  return {a + d, a, b - d, c - a, d, a + b, c + d};
}
template <class V>
std::array<V, 4> to_outputs(const std::array<V, strassen_products>& m) {
  return {(m[0] + m[3]) + (m[6] - m[4]), m[2] + m[4], m[1] + m[3], (m[0] - m[1]) + (m[2] + m[5])};
}

/// Writes [pair of panels][product][half of the channels in][out].
template <class T>
struct PackStrassenKernel {
  PackStrassen op;

  void run(const Launch& launch) const {
    constexpr int64_t width = panel_width<T>;
    constexpr int64_t packed_at_once = 16;
    const Shape& sides = launch.input(0).type.shape;
    const FilterLayout layout = FilterLayout::of(sides, false);
    const int64_t half = sides[3] / 2;
    launch.threads().run(sides[0] / (2 * width), [&](int64_t pair, int /*thread*/) {
      for (int64_t in = 0; in < half; in += packed_at_once) {
        T quarters[4][packed_at_once * width];
        for (int i = 0; i < 4; ++i) {
          layout.panel(launch.in<T>(0).data,
                       {.row = 0,
                        .column = 0,
                        .in = i / 2 * half + in,
                        .ins = packed_at_once,
                        .out = (2 * pair + i % 2) * width,
                        .outs = width},
                       quarters[i]);
        }
        const Rows<T> to{launch.out<T>().data + (pair * strassen_products * half + in) * width, half * width};
        for_each_lanes<T>(packed_at_once * width, [&](auto lanes) {
          const auto sums = from_filter(lanes.load(quarters[0]), lanes.load(quarters[1]),
                                        lanes.load(quarters[2]), lanes.load(quarters[3]));
          for (int i = 0; i < strassen_products; ++i) lanes.store(to[i], sums[i]);
        });
      }
    });
  }
};

template <class T>
class StrassenConvKernel {
 public:
  using In = StrassenConv::In;
  StrassenConv op;
  static constexpr KernelTraits traits{.packed_operand = 1, .workspace_is_slabs = true};
  bool accepts_slices = true;

  StrassenConvKernel(const Node& node, const Context& context)
      : op(node.op.as<StrassenConv>()),
        activate_(pixel_activation<T>(op.activation)),
        pixels_(node.input_types[0].rows()),
        half_(node.input_types[0].channels() / 2),
        panel_pairs_(node.output_types[0].channels() / (2 * width)),
        threads_(context.threads.size()) {
    const int64_t pairs = ceil_div(pixels_, 2);
    const int64_t blocks = round_up(ceil_div(pairs, most_pairs), ceil_div(threads_, panel_pairs_));
    block_pairs_ = round_up(ceil_div(pairs, blocks), 2);
    groups_ = FilterGroups::keeping_blocks({.blocks = ceil_div(pairs, block_pairs_),
                                            .panels = panel_pairs_,
                                            .panel_bytes = 0,
                                            .input_bytes = 0});
  }

  size_t workspace_bytes(const Node& /*node*/) const {
    return Launch::slabs_bytes(strassen_products * room() * (pitch() + width) * sizeof(T), threads_);
  }

  void run(const Launch& launch) const {
    const auto x = launch.in<T>(In::x);
    const auto y = launch.out<T>();
    groups_.run(launch, [&](const FilterGroups::Task& task) {
      const Rows<T> sums{launch.slab<T>(task.thread), pitch()};
      const Rows<T> results{sums[strassen_products * room()], width};
      const int64_t first = 2 * task.block * block_pairs_;
      const int64_t end = std::min(pixels_, first + 2 * block_pairs_);
      if (task.must_stage) stage(x, first, end, sums);
      Prefetcher prefetcher;
      const int64_t column = task.first_panel * 2 * width;
      prefetcher.add<T>({y[first] + column, y.pitch}, end - first, 2 * width);
      if (task.end_panel == panel_pairs_)
        prefetcher.add<T>({x[end], x.pitch}, std::min(pixels_ - end, 2 * block_pairs_), 2 * half_);
      const T* weights = launch.in<T>(In::filter).data + task.first_panel * strassen_products * half_ * width;
      const int64_t pairs = ceil_div(end - first, 2);
      for (int i = 0; i < strassen_products; ++i, weights += half_ * width) {
        for (int64_t pair = 0, line = 0; pair < pairs; pair += height, line += cache_line_size<T>) {
          const T* next = line < width ? weights + half_ * (width + line) : nullptr;
          with_block_rows<max_block_vectors>(pairs - pair, [&](auto rows) {
            multiply<rows>(sums[i * room() + pair], weights, results[i * room() + pair], next, prefetcher);
          });
        }
      }
      write(launch, results, first, end, column);
    });
  }

 private:
  static constexpr int64_t width = panel_width<T>, height = block_rows(max_block_vectors), most_pairs = 48;

  // Both have slack, so that no power of two puts their rows in the same cache sets.
  int64_t room() const { return round_up(block_pairs_, height) + 1; }
  int64_t pitch() const { return round_up(half_, 32) + 16; }

  /// Writes the seven sums of each pair of pixels. An odd last pixel pairs with itself.
  [[gnu::flatten]] void stage(Rows<const T> x, int64_t first, int64_t end, Rows<T> sums) const {
    const int64_t half = half_;
    for (int64_t pixel = first; pixel < end; pixel += 2) {
      const T* top = x[pixel];
      const T* bottom = x[std::min(pixel + 1, end - 1)];
      const Rows<T> to{sums[(pixel - first) / 2], room() * sums.pitch};
      for_each_lanes<T, true>(0, half, [&](auto lanes) {
        const auto values = from_inputs(lanes.load(top), lanes.load(top + half), lanes.load(bottom),
                                        lanes.load(bottom + half));
        YOKE_UNROLL
        for (int i = 0; i < strassen_products; ++i) values[i].store(to[i] + lanes.first);
      });
    }
  }

  /// Prefetches the cache lines at `next` or, if that is null, those in the prefetcher's queue.
  template <int Height>
  [[gnu::noinline, gnu::flatten]] void multiply(const T* sums, const T* weights, T* results, const T* next,
                                                Prefetcher& prefetcher) const {
    RegisterBlock<T, max_block_vectors, Height> block;
    const auto loop = [&, inputs = Rows<const T>{sums, pitch()}](auto prefetch) {
      for (int64_t k = 0; k < half_; ++k, weights += width) {
        prefetch(k);
        block.add_product([&](int row) { return inputs[row][k]; }, weights);
      }
    };
    if (next != nullptr) {
      loop([next](int64_t turn) { __builtin_prefetch(next + turn * cache_line_size<T>, 0, 2); });
    } else {
      prefetcher.during(half_, loop);
    }
    block.store([&](int row) { return results + row * width; }, false);
  }

  [[gnu::flatten]] void write(const Launch& launch, Rows<T> results, int64_t first, int64_t end,
                              int64_t column) const {
    const auto y = launch.out<T>();
    const auto addend = launch.in<T>(In::addend);
    std::array<T*, 2 * most_pairs> pixels;
    for (int64_t pixel = first; pixel < end; ++pixel) pixels[pixel - first] = y[pixel];
    for (int64_t pixel = first; pixel < end; pixel += 2) {
      const Rows<T> from{results[(pixel - first) / 2], room() * width};
      for_each_lanes<T>(width, [&](auto lanes) {
        std::array<Pack<T>, strassen_products> m;
        YOKE_UNROLL
        for (int i = 0; i < strassen_products; ++i) m[i] = lanes.load(from[i]);
        const auto quarters = to_outputs(m);
        YOKE_UNROLL
        for (int i = 0; i < 4; ++i) {
          const int64_t row = pixel + i / 2;
          const int64_t at = column + i % 2 * width;
          if (row < end)
            lanes.store(y[row] + at,
                        addend.data != nullptr ? quarters[i] + lanes.load(addend[row] + at) : quarters[i]);
        }
      });
    }
    activate_(std::span(pixels).first(end - first), column, 2 * width, launch.in<T>(In::bias).data + column);
  }

  ActivatePixels<T> activate_;
  int64_t pixels_, half_, panel_pairs_, block_pairs_;
  int threads_;
  FilterGroups groups_;
};

const RegisterKernels<PackStrassenKernel, StrassenConvKernel> strassen_cpu_kernels;

}  // namespace
}  // namespace yoke
