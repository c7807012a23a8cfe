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

struct FilterPieces {
  struct Piece {
    int line, first_tap, channel;
  };
  int channels, per_line, taps;

  YOKE_HD Piece locate(int summed_channel) const {
    const int piece = summed_channel / channels;
    return {piece / per_line, piece % per_line * taps, summed_channel % channels};
  }
};

/// The filter is cut into pieces of up to `taps` taps of one line. Each piece counts as a further set of
/// channels, so that one launch sums them all.
template <class S>
struct DepthwiseFilterGradKernel {
  static constexpr int taps = 3;
  DepthwiseFilterGrad op;
  bool accepts_slices = true;

  int pieces_per_line() const { return static_cast<int>(ceil_div(op.conv.width, taps)); }
  int64_t summed_channels(const TensorType& dy) const {
    return dy.channels() * op.conv.size * pieces_per_line();
  }
  size_t workspace_bytes(const Node& node) const {
    const TensorType& dy = node.input_types[0];
    return Launch::sum_workspace_bytes<S, taps>(PixelRuns{pixels_of(dy)}.count(dy.shape[0]),
                                                summed_channels(dy));
  }

  template <Access Kind>
  void sum_pieces(const Launch& launch) const {
    const TensorType& type = launch.input(0).type;
    const PixelRuns runs{pixels_of(type)};
    const PixelGrid from = pixels_of(launch.input(1).type);
    const auto dy = launch.in<S>(0);
    const auto x = launch.in<S>(1);
    const auto dfilter = launch.out<S>();
    const Depthwise conv = op.conv;
    const FilterPieces pieces{static_cast<int>(type.channels()), pieces_per_line(), taps};
    launch.sum_channels<S, taps, Kind>(
        runs.count(type.shape[0]), summed_channels(type),
        [=] YOKE_KERNEL(auto lanes) { return pieces.locate(lanes.first); },
        [=] YOKE_KERNEL(int64_t run, auto lanes, const FilterPieces::Piece& piece, auto& sums) {
          using V = typename decltype(lanes)::V;
          const auto first = runs.locate(run);
          const int line = first.y * conv.stride - conv.padding + piece.line * conv.dilation;
          if (!is_within(line, from.height)) return;
          lanes.first = piece.channel;
          const S* inputs = x[from.row(first.image, line, 0)];
          const S* slopes = dy[runs.pixels.row(first.image, first.y, 0)];
          // Positions outside are clamped and weighted by zero. Without branches, the loads all start
          // together.
          YOKE_UNROLL
          for (int pixel = first.x; pixel < first.x + pixels_per_run; ++pixel) {
            const V slope = lanes.load(slopes + std::min(pixel, runs.pixels.width - 1) * dy.pitch);
            YOKE_UNROLL
            for (int j = 0; j < taps; ++j) {
              const int column =
                  pixel * conv.stride - conv.side_padding + (piece.first_tap + j) * conv.dilation;
              const V counts(pixel < runs.pixels.width && is_within(column, from.width));
              sums[j] = sums[j] +
                        slope * counts * lanes.load(inputs + std::clamp(column, 0, from.width - 1) * x.pitch);
            }
          }
        },
        [=] YOKE_KERNEL(int64_t summed_channel, const auto& totals) {
          const auto [line, first_tap, channel] = pieces.locate(static_cast<int>(summed_channel));
          for (int j = 0; j < taps; ++j) {
            if (first_tap + j < conv.width)
              dfilter[line * conv.width + first_tap + j][channel] =
                  static_cast<S>(static_cast<float>(totals[j]));
          }
        });
  }
  void run(const Launch& launch) const {
    if (launch.is_wide<S>(launch.input(0).type.channels())) return sum_pieces<Access::wide>(launch);
    sum_pieces<Access::narrow>(launch);
  }
};

const RegisterKernels<DepthwiseKernel, DepthwiseInputGradKernel, DepthwiseFilterGradKernel> depthwise_kernels;

}  // namespace
}  // namespace yoke
