#include "engine/kernel.h"

#include <cmath>

#include "ops/channel_runs.h"
#include "ops/normalize/op.h"

namespace yoke {
namespace {

/// What takes one pixel's channels to a mean of 0 and a variance of 1.
template <class T>
struct Standardizer {
  T mean, scale;

  template <class V>
  YOKE_KERNEL V operator()(V x) const {
    return (x - V(mean)) * V(scale);
  }
};

template <class T>
struct LayerNormConstants {
  T per_channel, epsilon;

  LayerNormConstants(const TensorType& x, double eps)
      : per_channel(1 / static_cast<T>(x.channels())), epsilon(static_cast<T>(eps)) {}

  template <class Run, class S>
  YOKE_KERNEL Standardizer<T> measure(const Run& run, const S* pixel) const {
    const T mean = run.sum([&](auto lanes) { return lanes.load(pixel); }) * per_channel;
    const T squares = run.sum([&](auto lanes) {
      const auto distance = lanes.load(pixel) - typename decltype(lanes)::V(mean);
      return distance * distance;
    });
    return {mean, 1 / std::sqrt(squares * per_channel + epsilon)};
  }
};

template <class S>
struct LayerNormKernel {
  using T = Real<S>;
  LayerNorm op;
  bool accepts_slices = true;

  void run(const Launch& launch) const {
    const TensorType& type = launch.output().type;
    const LayerNormConstants<T> constants(type, op.epsilon);
    const auto x = launch.in<S>(0);
    const T* weight = launch.in<T>(1).data;
    const T* bias = launch.in<T>(2).data;
    const auto y = launch.out<S>();
    for_each_run<S>(launch, type.rows(), type.channels(), [=] YOKE_KERNEL(int64_t row, const auto& run) {
      const Standardizer<T> standardize = constants.measure(run, x[row]);
      run.for_each([&](auto lanes) {
        lanes.store(y[row], standardize(lanes.load(x[row])) * lanes.load(weight) + lanes.load(bias));
      });
    });
  }
};

template <class S>
struct LayerNormGradKernel {
  using T = Real<S>;
  LayerNormGrad op;
  bool accepts_slices = true;

  static size_t sums_bytes(const TensorType& x) {
    return round_up(Launch::sum_workspace_bytes<S, 2>(x.rows(), x.channels()), memory_alignment);
  }
  size_t workspace_bytes(const Node& node) const {
    return sums_bytes(node.input_types[0]) + node.input_types[0].rows() * sizeof(Standardizer<T>);
  }
  void run(const Launch& launch) const {
    const TensorType& type = launch.input(0).type;
    const LayerNormConstants<T> constants(type, op.epsilon);
    const auto x = launch.in<S>(0);
    const T* weight = launch.in<T>(1).data;
    const auto dy = launch.in<S>(2);
    const auto dx = launch.out<S>(0);
    T* dweight = launch.out<T>(1).data;
    T* dbias = launch.out<T>(2).data;
    auto* standardizers = launch.workspace<Standardizer<T>>(sums_bytes(type));
    for_each_run<S>(launch, type.rows(), type.channels(), [=] YOKE_KERNEL(int64_t row, const auto& run) {
      const auto standard_slope = [&](auto lanes) { return lanes.load(dy[row]) * lanes.load(weight); };
      const Standardizer<T> standardize = constants.measure(run, x[row]);
      const auto standard = [&](auto lanes) { return standardize(lanes.load(x[row])); };
      // These two parts of the gradient flow back through the mean and through the variance.
      const T offset = run.sum(standard_slope) * constants.per_channel;
      const T tilt = run.sum([&](auto lanes) { return standard_slope(lanes) * standard(lanes); }) *
                     constants.per_channel;
      run.for_each([&](auto lanes) {
        using V = typename decltype(lanes)::V;
        lanes.store(dx[row],
                    (standard_slope(lanes) - V(offset) - standard(lanes) * V(tilt)) * V(standardize.scale));
      });
      if (run.is_leader()) standardizers[row] = standardize;
    });
    launch.sum_channels<S, 2>(
        type.rows(), type.channels(), NoConstants{},
        [=] YOKE_KERNEL(int64_t row, auto lanes, int /*prepared*/, auto& sums) {
          const auto slope = lanes.load(dy[row]);
          sums[0] = sums[0] + slope * standardizers[row](lanes.load(x[row]));
          sums[1] = sums[1] + slope;
        },
        [=] YOKE_KERNEL(int64_t channel, const auto& totals) {
          dweight[channel] = static_cast<T>(totals[0]);
          dbias[channel] = static_cast<T>(totals[1]);
        });
  }
};

/// Takes the moments of each row of pixels, and then merges those of an image.
template <class S>
struct PixelMomentsKernel {
  using T = Real<S>;
  PixelMoments op;
  bool accepts_slices = true;

  size_t workspace_bytes(const Node& node) const {
    return node.output_types[0].bytes() * node.input_types[0].shape[1];
  }
  void run(const Launch& launch) const {
    const TensorType& type = launch.input(0).type;
    const int64_t height = type.shape[1];
    const int64_t width = type.shape[2];
    const int64_t channels = type.channels();
    const int64_t divisor = op.divisor(type);
    const auto x = launch.in<S>(0);
    const auto y = launch.out<T>();
    const Rows<T> means{launch.workspace<T>(), 2 * channels};
    const Rows<T> squares{means.data + channels, means.pitch};
    const auto measure_line = [=] YOKE_KERNEL(int64_t line, auto lanes, const Team& team) {
      using V = typename decltype(lanes)::V;
      V total(0);
      team.for_each(width, [&](int64_t i) { total = total + lanes.load(x[line * width + i]); });
      const V mean = team_sum(team, total) / V(width);
      V spread(0);
      team.for_each(width, [&](int64_t i) {
        const V distance = lanes.load(x[line * width + i]) - mean;
        spread = spread + distance * distance;
      });
      spread = team_sum(team, spread);
      if (!team.is_leader()) return;
      lanes.store(means[line], mean);
      lanes.store(squares[line], spread);
    };
    const auto merge_lines = [=] YOKE_KERNEL(int64_t image, auto lanes, const Team& team) {
      using V = typename decltype(lanes)::V;
      V total(0);
      team.for_each(height, [&](int64_t i) { total = total + lanes.load(means[image * height + i]); });
      const V mean = team_sum(team, total) / V(height);
      V spread(0);
      team.for_each(height, [&](int64_t i) {
        const V distance = lanes.load(means[image * height + i]) - mean;
        spread = spread + lanes.load(squares[image * height + i]) + distance * distance * V(width);
      });
      spread = team_sum(team, spread);
      if (!team.is_leader()) return;
      lanes.store(y[image], mean);
      lanes.store(y[image] + channels, spread / V(divisor));
    };
    launch.map_lines<S>(type.shape[0] * height, channels, width, measure_line);
    launch.map_lines<T>(type.shape[0], channels, height, merge_lines);
  }
};

struct RowInImage {
  int64_t row, image;
};

template <class S>
struct PixelMomentsGradKernel {
  using T = Real<S>;
  PixelMomentsGrad op;
  bool accepts_slices = true;

  void run(const Launch& launch) const {
    const TensorType& type = launch.output().type;
    const int64_t pixels = type.shape[1] * type.shape[2];
    const int64_t channels = type.channels();
    const T mean_gain = 1 / static_cast<T>(pixels);
    const T variance_gain = 2 / static_cast<T>(op.moments.divisor(type));
    const auto x = launch.in<S>(0);
    const auto y = launch.in<T>(1);
    const auto dy = launch.in<T>(2);
    const auto addend = launch.in<S>(3);
    const auto dx = launch.out<S>();
    launch.map_rows<S>(
        type.rows(), channels,
        [=] YOKE_KERNEL(int64_t row) {
          return RowInImage{row, row / pixels};
        },
        [=] YOKE_KERNEL(const RowInImage& at, auto lanes) {
          using V = typename decltype(lanes)::V;
          const V distance = lanes.load(x[at.row]) - lanes.load(y[at.image]);
          const V slope = lanes.load(dy[at.image]) * V(mean_gain) +
                          distance * lanes.load(dy[at.image] + channels) * V(variance_gain);
          lanes.store(dx[at.row], addend.data != nullptr ? slope + lanes.load(addend[at.row]) : slope);
        });
  }
};

const RegisterKernels<LayerNormKernel, LayerNormGradKernel, PixelMomentsKernel, PixelMomentsGradKernel>
    normalize_kernels;

}  // namespace
}  // namespace yoke
