#include "engine/kernel.h"
#include "ops/depthwise/op.h"

namespace yoke {
namespace {

/// A thread takes a run of this many adjacent pixels, so that it loads each weight once for all of them.
constexpr int pixels_per_run = 4;

struct PixelRuns {
  PixelGrid pixels;

  YOKE_HD int per_line() const { return static_cast<int>(ceil_div(pixels.width, pixels_per_run)); }
  int64_t count(int64_t images) const { return images * pixels.height * per_line(); }
  /// A run's first pixel.
  YOKE_HD PixelGrid::Pixel locate(int64_t run) const {
    PixelGrid::Pixel pixel = PixelGrid{pixels.height, per_line()}.locate(run);
    pixel.x *= pixels_per_run;
    return pixel;
  }
};

YOKE_HD inline bool is_within(int position, int size) {
  return static_cast<unsigned>(position) < static_cast<unsigned>(size);
}

/// Both the forward pass and, with `IsInputGrad`, the input's gradient: each result gathers from its taps.
template <class S, bool IsInputGrad>
void gather_taps(const Launch& launch, const Depthwise conv) {
  const TensorType& type = launch.output().type;
  const PixelGrid from = pixels_of(launch.input(0).type);
  const PixelRuns runs{pixels_of(type)};
  const auto x = launch.in<S>(0);
  const auto filter = launch.in<S>(1);
  const auto addend = launch.in<S>(2);
  const auto y = launch.out<S>();
  launch.map_rows<S>(
      runs.count(type.shape[0]), type.channels(), [=] YOKE_KERNEL(int64_t run) { return runs.locate(run); },
      [=] YOKE_KERNEL(const PixelGrid::Pixel& first, auto lanes) {
        using V = typename decltype(lanes)::V;
        // The source position that a tap reads. It is negative where the stride skips this position.
        const auto source = [&](int position, int tap, int padding) {
          if (!IsInputGrad) return position * conv.stride - padding + tap * conv.dilation;
          const int scaled = position + padding - tap * conv.dilation;
          if (conv.stride == 1) return scaled;
          return scaled % conv.stride == 0 ? scaled / conv.stride : -1;
        };
        std::array<V, pixels_per_run> sums{V(0), V(0), V(0), V(0)};
        for (int i = 0; i < conv.size; ++i) {
          const int line = source(first.y, i, conv.padding);
          if (!is_within(line, from.height)) continue;
          const int64_t start = from.row(first.image, line, 0);
          for (int j = 0; j < conv.width; ++j) {
            const V weight = lanes.load(filter[i * conv.width + j]);
            YOKE_UNROLL
            for (int k = 0; k < pixels_per_run; ++k) {
              const int column = source(first.x + k, j, conv.side_padding);
              if (is_within(column, from.width)) sums[k] = sums[k] + weight * lanes.load(x[start + column]);
            }
          }
        }
        const int64_t row = runs.pixels.row(first.image, first.y, first.x);
        YOKE_UNROLL
        for (int k = 0; k < pixels_per_run; ++k) {
          if (first.x + k >= runs.pixels.width) continue;
          lanes.store(y[row + k], addend.data != nullptr ? sums[k] + lanes.load(addend[row + k]) : sums[k]);
        }
      });
}

template <class S>
struct DepthwiseKernel {
  Depthwise op;
  bool accepts_slices = true;

  void run(const Launch& launch) const { gather_taps<S, false>(launch, op); }
};

template <class S>
struct DepthwiseInputGradKernel {
  DepthwiseInputGrad op;
  bool accepts_slices = true;

  void run(const Launch& launch) const { gather_taps<S, true>(launch, op.conv); }
};

/// Each pass over the pixels sums up to `taps` of one line of the filter.
template <class S>
struct DepthwiseFilterGradKernel {
  static constexpr int taps = 5;
  DepthwiseFilterGrad op;
  bool accepts_slices = true;

  size_t workspace_bytes(const Node& node) const {
    const TensorType& dy = node.input_types[0];
    return Launch::sum_workspace_bytes<S, taps>(PixelRuns{pixels_of(dy)}.count(dy.shape[0]), dy.channels());
  }
  void sum_taps(const Launch& launch, int i, int first_tap) const {
    const TensorType& type = launch.input(0).type;
    const PixelRuns runs{pixels_of(type)};
    const PixelGrid from = pixels_of(launch.input(1).type);
    const auto dy = launch.in<S>(0);
    const auto x = launch.in<S>(1);
    const auto dfilter = launch.out<S>();
    const Depthwise conv = op.conv;
    const int count = std::min(taps, conv.width - first_tap);
    launch.sum_channels<S, taps>(
        runs.count(type.shape[0]), type.channels(), NoConstants{},
        [=] YOKE_KERNEL(int64_t run, auto lanes, int /*prepared*/, auto& sums) {
          const auto first = runs.locate(run);
          const int line = first.y * conv.stride - conv.padding + i * conv.dilation;
          if (!is_within(line, from.height)) return;
          const int64_t start = from.row(first.image, line, 0);
          for (int pixel = first.x; pixel < std::min(first.x + pixels_per_run, runs.pixels.width); ++pixel) {
            const auto slope = lanes.load(dy[runs.pixels.row(first.image, first.y, pixel)]);
            YOKE_UNROLL
            for (int j = 0; j < taps; ++j) {
              const int column = pixel * conv.stride - conv.side_padding + (first_tap + j) * conv.dilation;
              if (j < count && is_within(column, from.width))
                sums[j] = sums[j] + slope * lanes.load(x[start + column]);
            }
          }
        },
        [=] YOKE_KERNEL(int64_t channel, const auto& totals) {
          for (int j = 0; j < count; ++j) {
            dfilter[i * conv.width + first_tap + j][channel] =
                static_cast<S>(static_cast<Real<S>>(totals[j]));
          }
        });
  }
  void run(const Launch& launch) const {
    for (int i = 0; i < op.conv.size; ++i) {
      for (int first_tap = 0; first_tap < op.conv.width; first_tap += taps) sum_taps(launch, i, first_tap);
    }
  }
};

const RegisterKernels<DepthwiseKernel, DepthwiseInputGradKernel, DepthwiseFilterGradKernel> depthwise_kernels;

}  // namespace
}  // namespace yoke
