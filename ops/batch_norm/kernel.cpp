#include "engine/kernel.h"

#include <cmath>

#include "ops/activation/functions.h"
#include "ops/batch_norm/op.h"

namespace yoke {
namespace {

template <class S>
size_t two_sums_bytes(const TensorType& map) {
  return Launch::sum_workspace_bytes<S, 2>(map.rows(), map.channels());
}

template <class V>
struct Coefficients {
  V mean, scale, bias;
};

/// The per-channel inputs that apply and both gradients share.
template <class T>
struct Channels {
  const T *mean, *variance, *weight, *bias;
  T epsilon;

  Channels(const Launch& launch, const BatchNorm& norm)
      : mean(launch.in<T>(1).data),
        variance(launch.in<T>(2).data),
        weight(launch.in<T>(3).data),
        bias(launch.in<T>(4).data),
        epsilon(static_cast<T>(norm.epsilon)) {}

  template <class Lanes, class V = typename Lanes::V>
  YOKE_KERNEL V deviation(Lanes lanes) const {
    return sqrt(lanes.load(variance) + V(epsilon));
  }
  template <class Lanes>
  YOKE_KERNEL Coefficients<typename Lanes::V> operator()(Lanes lanes) const {
    return {lanes.load(mean), lanes.load(weight) / deviation(lanes), lanes.load(bias)};
  }
};

/// A node's first two inputs, or null.
template <class T>
struct RunningMoments {
  T *mean = nullptr, *variance = nullptr;
  T keep = 0, mean_gain = 0, variance_gain = 0;

  RunningMoments() = default;
  RunningMoments(const Launch& launch, const UpdateRunningMoments& update)
      : mean(launch.state<T>(0).data),
        variance(launch.state<T>(1).data),
        keep(static_cast<T>(1 - update.momentum)),
        mean_gain(static_cast<T>(update.momentum)),
        variance_gain(static_cast<T>(update.momentum * update.unbias)) {}

  YOKE_HD void update(int64_t channel, T batch_mean, T batch_variance) const {
    if (mean == nullptr || !(std::abs(batch_mean) + batch_variance <= std::numeric_limits<T>::max())) return;
    mean[channel] = keep * mean[channel] + mean_gain * batch_mean;
    variance[channel] = keep * variance[channel] + variance_gain * batch_variance;
  }
};

/// Of the node's last input.
template <class S>
void compute_moments(const Launch& launch, const RunningMoments<Real<S>> running) {
  using T = Real<S>;
  const size_t last = launch.input_count() - 1;
  const int64_t rows = launch.input(last).type.rows();
  const auto x = launch.in<S>(last);
  T* mean = launch.out<T>(0).data;
  T* variance = launch.out<T>(1).data;
  // Measuring from one of the values keeps the variance exact when the mean dwarfs it.
  const S* origin = x[rows / 3];
  launch.sum_channels<S, 2>(
      rows, launch.input(last).type.channels(), [=] YOKE_KERNEL(auto lanes) { return lanes.load(origin); },
      [=] YOKE_KERNEL(int64_t row, auto lanes, auto from, auto& sums) {
        const auto distance = lanes.load(x[row]) - from;
        sums[0] = sums[0] + distance;
        sums[1] = sums[1] + distance * distance;
      },
      [=] YOKE_KERNEL(int64_t channel, const auto& totals) {
        const double shift = totals[0] / static_cast<double>(rows);
        const double spread = totals[1] / static_cast<double>(rows) - shift * shift;
        mean[channel] = static_cast<T>(static_cast<T>(origin[channel]) + shift);
        variance[channel] = static_cast<T>(spread < 0 ? 0 : spread);
        running.update(channel, mean[channel], variance[channel]);
      });
}

template <class S>
struct MomentsKernel {
  BatchMoments op;
  bool accepts_slices = true;

  size_t workspace_bytes(const Node& node) const { return two_sums_bytes<S>(node.input_types[0]); }
  void run(const Launch& launch) const { compute_moments<S>(launch, {}); }
};

template <class S>
struct TrackMomentsKernel {
  TrackMoments op;
  bool accepts_slices = true;

  size_t workspace_bytes(const Node& node) const { return two_sums_bytes<S>(node.input_types[2]); }
  void run(const Launch& launch) const { compute_moments<S>(launch, {launch, op.update}); }
};

template <class S>
struct ApplyKernel {
  BatchNorm op;
  bool accepts_slices = true;

  template <class Function>
  void run(const Launch& launch, Function function) const {
    const TensorType& type = launch.input(0).type;
    const auto x = launch.in<S>(0);
    const auto y = launch.out<S>();
    launch.map_channels<S>(type.rows(), type.channels(), Channels<Real<S>>(launch, op),
                           [=] YOKE_KERNEL(int64_t row, auto lanes, const auto& c) {
                             lanes.store(y[row],
                                         function.value((lanes.load(x[row]) - c.mean) * c.scale + c.bias));
                           });
  }
  void run(const Launch& launch) const {
    with_function(op.activation, [&](auto function) { run(launch, function); });
  }
};

template <class S>
struct ParameterGradKernel {
  BatchNormParameterGrad op;
  bool accepts_slices = true;

  size_t workspace_bytes(const Node& node) const { return two_sums_bytes<S>(node.input_types[0]); }
  template <class Function>
  void run(const Launch& launch, Function function) const {
    using T = Real<S>;
    const TensorType& type = launch.input(0).type;
    const Channels<T> channels(launch, op.norm);
    const auto x = launch.in<S>(0);
    const auto dy = launch.in<S>(5);
    T* dweight = launch.out<T>(0).data;
    T* dbias = launch.out<T>(1).data;
    launch.sum_channels<S, 2>(
        type.rows(), type.channels(), channels,
        [=] YOKE_KERNEL(int64_t row, auto lanes, const auto& c, auto& sums) {
          const auto centred = lanes.load(x[row]) - c.mean;
          const auto dz = lanes.load(dy[row]) * function.slope(centred * c.scale + c.bias);
          sums[0] = sums[0] + dz * centred;
          sums[1] = sums[1] + dz;
        },
        [=] YOKE_KERNEL(int64_t channel, const auto& totals) {
          dweight[channel] =
              static_cast<T>(totals[0]) / std::sqrt(channels.variance[channel] + channels.epsilon);
          dbias[channel] = static_cast<T>(totals[1]);
        });
  }
  void run(const Launch& launch) const {
    with_function(op.norm.activation, [&](auto function) { run(launch, function); });
  }
};

template <class V>
struct GradCoefficients : Coefficients<V> {
  /// The part of the gradient that flows back through the moments is `tilt * (x - mean) + offset`.
  V tilt, offset;
};

template <class S>
struct InputGradKernel {
  BatchNormInputGrad op;
  bool accepts_slices = true;

  template <class Function>
  void run(const Launch& launch, Function function) const {
    using T = Real<S>;
    const TensorType& type = launch.input(0).type;
    const Channels<T> channels(launch, op.norm);
    const auto x = launch.in<S>(0);
    const auto dy = launch.in<S>(5);
    const T* dweight = launch.in<T>(6).data;
    const T* dbias = launch.in<T>(7).data;
    const auto dx = launch.out<S>();
    const double own = op.norm.share.is_synchronized ? op.norm.share.fraction() : 1;
    const T share = op.norm.moments_of_input ? static_cast<T>(own) / static_cast<T>(type.rows()) : T(0);
    launch.map_channels<S>(
        type.rows(), type.channels(),
        [=] YOKE_KERNEL(auto lanes) {
          using V = typename decltype(lanes)::V;
          return GradCoefficients<V>{channels(lanes),
                                     lanes.load(dweight) * V(share) / channels.deviation(lanes),
                                     lanes.load(dbias) * V(share)};
        },
        [=] YOKE_KERNEL(int64_t row, auto lanes, const auto& c) {
          const auto centred = lanes.load(x[row]) - c.mean;
          const auto dz = lanes.load(dy[row]) * function.slope(centred * c.scale + c.bias);
          lanes.store(dx[row], c.scale * (dz - (c.tilt * centred + c.offset)));
        });
  }
  void run(const Launch& launch) const {
    with_function(op.norm.activation, [&](auto function) { run(launch, function); });
  }
};

template <class S>
struct RunningMomentsKernel {
  UpdateRunningMoments op;

  void run(const Launch& launch) const {
    using T = Real<S>;
    const RunningMoments<T> running(launch, op);
    const T* mean = launch.in<T>(2).data;
    const T* variance = launch.in<T>(3).data;
    launch.for_each(launch.input(0).type.elements(),
                    [=] YOKE_KERNEL(int64_t i) { running.update(i, mean[i], variance[i]); });
  }
};

const RegisterKernels<MomentsKernel, TrackMomentsKernel, ApplyKernel, ParameterGradKernel, InputGradKernel,
                      RunningMomentsKernel>
    registered;

}  // namespace
}  // namespace yoke
