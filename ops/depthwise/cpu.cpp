// Depthwise convolution on the CPU. Each step takes one vector of channels for a run of adjacent pixels,
// whose sums stay in registers. For the usual windows, an input pixel is loaded once for all the taps that
// read it.
#include "ops/activation/cpu.h"

#include <span>

#include "engine/kernel.h"
#include "ops/depthwise/fused.h"

namespace yoke {
namespace {

/// Even, so that a run starts on a whole stride. The sums and a line of 7 weights fit the registers.
constexpr int run_length = Pack<float>::width == 16 ? 10 : 6;
template <class T>
using RunOfPacks = std::array<Pack<T>, run_length>;

/// Asks for `count` pixels from the one in `row` on. A run reads short pieces of several lines, which the
/// hardware's prefetcher does not follow, so each run asks for what the next line's run will need anew.
/// GCC drops a call that only prefetches, unless it is inlined.
template <class T, class Lanes>
[[gnu::always_inline]] inline void prefetch_pixels(Rows<T> map, int64_t row, int count, Lanes lanes) {
  const T* pixel = map[row] + lanes.first;
#pragma GCC unroll 32
  for (int i = 0; i < count; ++i, pixel += map.pitch) __builtin_prefetch(pixel, 0, 2);
}

/// A square convolution whose size and stride are known when it is compiled, and whose padding is half its
/// size. With a `Size` of 0, it is any convolution.
template <int Size, int Stride>
struct DepthwiseWindow {
  static constexpr int fixed_size = Size;
  Depthwise conv;

  int height() const { return Size > 0 ? Size : conv.size; }
  int width() const { return Size > 0 ? Size : conv.width; }

  /// The position that `tap` reads for the result at `position`. With `Transposed` the result is the input's
  /// gradient, and the answer is negative where the stride skips this position.
  template <bool Transposed>
  int source(int position, int tap, int padding) const {
    const int stride = Size > 0 ? Stride : conv.stride;
    const int offset = Size > 0 ? tap - Size / 2 : tap * conv.dilation - padding;
    if (!Transposed) return position * stride + offset;
    return (position - offset) % stride == 0 ? (position - offset) / stride : -1;
  }

  /// Prefetches the input that the run below the one at `first` reads, and that this one does not.
  template <bool Transposed, class T, class Lanes>
  [[gnu::always_inline]] void prefetch_below(Rows<const T> x, const PixelGrid& grid,
                                             const PixelGrid::Pixel& first, Lanes lanes) const {
    if constexpr (Size > 0 && Transposed) {
      const int line = (first.y + Size / 2) / Stride + 1;
      prefetch_pixels(x, grid.row(first.image, line, first.x / Stride), run_length / Stride, lanes);
    } else if constexpr (Size > 0) {
      for (int line = first.y * Stride + Size / 2 + 1, i = 0; i < Stride; ++i)
        prefetch_pixels(x, grid.row(first.image, line + i, first.x * Stride), run_length * Stride, lanes);
    }
  }

  /// Calls `visit(pixel of the run, tap, value)` for what the run at `first` reads from one `line`.
  template <bool Transposed, class T, class Lanes, class Visit>
  void for_each_tap(Rows<const T> line, int length, int first, Lanes lanes, const Visit& visit) const {
    const auto is_inside = [length](int column) {
      return static_cast<unsigned>(column) < static_cast<unsigned>(length);
    };
    if constexpr (Size == 0) {
      for (int tap = 0; tap < conv.width; ++tap) {
#pragma GCC unroll 32
        for (int pixel = 0; pixel < run_length; ++pixel) {
          const int column = source<Transposed>(first + pixel, tap, conv.side_padding);
          if (is_inside(column)) visit(pixel, tap, lanes.load(line[column]));
        }
      }
    } else {
      constexpr int reach = Size / 2;
      constexpr int lowest = Transposed ? -reach / Stride : -reach;
      constexpr int highest =
          Transposed ? (run_length - 1 + reach) / Stride : (run_length - 1) * Stride + reach;
      const int origin = Transposed ? first / Stride : first * Stride;
      const T* from = line[origin + lowest];
#pragma GCC unroll 32
      for (int column = lowest; column <= highest; ++column, from += line.pitch) {
        if (!is_inside(origin + column)) continue;
        const Pack<T> value = lanes.load(from);
#pragma GCC unroll 32
        for (int pixel = 0; pixel < run_length; ++pixel) {
          const int tap = reach + (Transposed ? pixel - column * Stride : column - pixel * Stride);
          if (tap >= 0 && tap < Size) visit(pixel, tap, value);
        }
      }
    }
  }
};

/// Calls `use` with the quickest DepthwiseWindow for `conv`. Float64 is only for checking.
template <class T, class Use>
void with_depthwise_window(const Depthwise& conv, const Use& use) {
  if constexpr (std::is_same_v<T, float>) {
    const auto is = [&](int size, int stride) {
      return conv.size == size && conv.width == size && conv.stride == stride && conv.padding == size / 2 &&
             conv.side_padding == size / 2 && conv.dilation == 1;
    };
    if (is(3, 1)) return use(DepthwiseWindow<3, 1>{conv});
    if (is(3, 2)) return use(DepthwiseWindow<3, 2>{conv});
    if (is(5, 1)) return use(DepthwiseWindow<5, 1>{conv});
    if (is(5, 2)) return use(DepthwiseWindow<5, 2>{conv});
    if (is(7, 1)) return use(DepthwiseWindow<7, 1>{conv});
  }
  use(DepthwiseWindow<0, 0>{conv});
}

/// The forward pass and, with `Transposed`, the input's gradient. Each result gathers from its taps.
template <class T, bool Transposed>
struct DepthwiseGather {
  PixelGrid from, to;
  int64_t channels;
  Rows<const T> x, filter, addend;
  Rows<T> y;

  template <class Window, class Lanes>
  void convolve_run(const Window& window, const PixelGrid::Pixel& first, Lanes lanes) const {
    using V = Pack<T>;
    RunOfPacks<T> sums;
#pragma GCC unroll 32
    for (V& sum : sums) sum = V(0);
    for (int i = 0; i < window.height(); ++i) {
      const int line = window.template source<Transposed>(first.y, i, window.conv.padding);
      if (line < 0 || line >= from.height) continue;
      const Rows<const T> taps{filter[i * window.width()], filter.pitch};
      std::array<V, Window::fixed_size> weights;
#pragma GCC unroll 32
      for (int tap = 0; tap < Window::fixed_size; ++tap) weights[tap] = lanes.load(taps[tap]);
      window.template for_each_tap<Transposed>(
          Rows<const T>{x[from.row(first.image, line, 0)], x.pitch}, from.width, first.x, lanes,
          [&](int pixel, int tap, V value) {
            sums[pixel] =
                multiply_add(weights.empty() ? lanes.load(taps[tap]) : weights[tap], value, sums[pixel]);
          });
    }
    const int64_t row = to.row(first.image, first.y, first.x);
    window.template prefetch_below<Transposed>(x, from, first, lanes);
    prefetch_pixels(y, row + to.width, run_length, lanes);
#pragma GCC unroll 32
    for (int pixel = 0; pixel < run_length; ++pixel) {
      if (first.x + pixel >= to.width) break;
      lanes.store(y[row + pixel],
                  addend.data != nullptr ? sums[pixel] + lanes.load(addend[row + pixel]) : sums[pixel]);
    }
  }

  /// `finish` gets the pixels of each run while they are in cache.
  template <class Finish>
  static void run(const Launch& launch, const Depthwise& conv, Rows<const T> addend, const Finish& finish) {
    const TensorType& type = launch.output().type;
    const DepthwiseGather pass{pixels_of(launch.input(0).type),
                               pixels_of(type),
                               type.channels(),
                               launch.in<T>(0),
                               launch.in<T>(1),
                               addend,
                               launch.out<T>()};
    with_depthwise_window<T>(conv, [&](auto window) {
      const auto convolve_line = [pass, window, &finish](int64_t line) {
        for (PixelGrid::Pixel first = pass.to.locate(line * pass.to.width); first.x < pass.to.width;
             first.x += run_length) {
          for_each_lanes<T>(pass.channels, [&](auto lanes) { pass.convolve_run(window, first, lanes); });
          finish(pass.to.row(first.image, first.y, first.x), std::min(run_length, pass.to.width - first.x));
        }
      };
      launch.for_each(type.shape[0] * pass.to.height, convolve_line,
                      ceil_div(1 << 14, pass.to.width * pass.channels));
    });
  }
};

/// Serves FusedDepthwise too, so that the convolution is compiled once.
template <class T>
void convolve_depthwise(const Launch& launch, const Depthwise& conv, const ActivatePixels<T>* activate) {
  const Rows<T> y = launch.out<T>();
  const int64_t channels = launch.output().type.channels();
  const T* bias = launch.in<T>(2).data;
  DepthwiseGather<T, false>::run(launch, conv, {}, [=](int64_t row, int count) {
    if (activate == nullptr) return;
    std::array<T*, run_length> pixels;
    for (int i = 0; i < count; ++i) pixels[i] = y[row + i];
    (*activate)(std::span(pixels.data(), count), 0, channels, bias);
  });
}

template <class T>
struct DepthwiseCpuKernel {
  Depthwise op;
  bool accepts_slices = true;

  void run(const Launch& launch) const { convolve_depthwise<T>(launch, op, nullptr); }
};

template <class T>
struct FusedDepthwiseKernel {
  FusedDepthwise op;
  bool accepts_slices = true;

  void run(const Launch& launch) const {
    const ActivatePixels<T> activate = pixel_activation<T>(op.activation);
    convolve_depthwise<T>(launch, op.conv, &activate);
  }
};

template <class T>
struct DepthwiseInputGradCpuKernel {
  DepthwiseInputGrad op;
  bool accepts_slices = true;

  void run(const Launch& launch) const {
    DepthwiseGather<T, true>::run(launch, op.conv, launch.in<T>(2), [](int64_t /*row*/, int /*count*/) {});
  }
};

/// Each band of lines sums a whole filter of its own, in one pass over its pixels. The bands depend on the
/// shape alone, so the result does not change with the number of threads.
template <class T>
struct DepthwiseFilterGradCpuKernel {
  using V = Pack<T>;
  DepthwiseFilterGrad op;
  bool accepts_slices = true;

  struct Bands {
    int64_t lines, lines_each, count;

    explicit Bands(const TensorType& dy)
        : lines(dy.shape[0] * dy.shape[1]),
          lines_each(std::max(ceil_div(400, dy.shape[2]), ceil_div(lines, 128))),
          count(ceil_div(lines, lines_each)) {}
  };

  struct Operands {
    PixelGrid from, to;
    Rows<const T> dy, x;
  };

  size_t workspace_bytes(const Node& node) const {
    const TensorType& dy = node.input_types[0];
    return Bands(dy).count * op.conv.size * op.conv.width * round_up(dy.channels(), V::width) * sizeof(T);
  }

  template <class Window, class Lanes>
  static void add_run(const Operands& in, const Window& window, const PixelGrid::Pixel& first, Lanes lanes,
                      Rows<T> totals) {
    const int64_t row = in.to.row(first.image, first.y, first.x);
    window.template prefetch_below<false>(in.x, in.from, first, lanes);
    prefetch_pixels(in.dy, row + in.to.width, run_length, lanes);
    RunOfPacks<T> slopes;
#pragma GCC unroll 32
    for (int pixel = 0; pixel < run_length; ++pixel)
      slopes[pixel] = first.x + pixel < in.to.width ? lanes.load(in.dy[row + pixel]) : V(0);
    for (int i = 0; i < window.height(); ++i) {
      const int line = window.template source<false>(first.y, i, window.conv.padding);
      if (line < 0 || line >= in.from.height) continue;
      const auto add_to_total = [&](int tap, V sum) {
        T* total = totals[i * window.width() + tap] + lanes.first;
        (V::load(total) + sum).store(total);
      };
      std::array<V, Window::fixed_size> sums;
#pragma GCC unroll 32
      for (V& sum : sums) sum = V(0);
      window.template for_each_tap<false>(Rows<const T>{in.x[in.from.row(first.image, line, 0)], in.x.pitch},
                                          in.from.width, first.x, lanes, [&](int pixel, int tap, V value) {
                                            if constexpr (Window::fixed_size > 0) {
                                              sums[tap] = multiply_add(slopes[pixel], value, sums[tap]);
                                            } else {
                                              add_to_total(tap, slopes[pixel] * value);
                                            }
                                          });
#pragma GCC unroll 32
      for (int tap = 0; tap < Window::fixed_size; ++tap) add_to_total(tap, sums[tap]);
    }
  }

  void run(const Launch& launch) const {
    const TensorType& type = launch.input(0).type;
    const Operands in{pixels_of(launch.input(1).type), pixels_of(type), launch.in<T>(0), launch.in<T>(1)};
    const Bands bands(type);
    const int64_t channels = type.channels();
    const int64_t taps = int64_t{op.conv.size} * op.conv.width;
    const Rows<T> partials{launch.workspace<T>(), round_up(channels, V::width)};
    with_depthwise_window<T>(op.conv, [&](auto window) {
      const auto sum_band = [=](int64_t band) {
        const Rows<T> totals{partials[band * taps], partials.pitch};
        std::fill_n(totals.data, taps * totals.pitch, T{0});
        const int64_t end = std::min(bands.lines, (band + 1) * bands.lines_each);
        for (int64_t line = band * bands.lines_each; line < end; ++line) {
          for (PixelGrid::Pixel first = in.to.locate(line * in.to.width); first.x < in.to.width;
               first.x += run_length) {
            for_each_lanes<T>(channels, [&](auto lanes) { add_run(in, window, first, lanes, totals); });
          }
        }
      };
      launch.for_each(bands.count, sum_band, 1);
    });
    const Rows<T> dfilter = launch.out<T>();
    launch.map_channels<T>(taps, channels, [=](int64_t tap, auto lanes) {
      V sum(0);
      for (int64_t band = 0; band < bands.count; ++band) sum = sum + lanes.load(partials[band * taps + tap]);
      lanes.store(dfilter[tap], sum);
    });
  }
};

const RegisterKernels<DepthwiseCpuKernel, FusedDepthwiseKernel, DepthwiseInputGradCpuKernel,
                      DepthwiseFilterGradCpuKernel>
    depthwise_cpu_kernels;

}  // namespace
}  // namespace yoke
