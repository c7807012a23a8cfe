#include "engine/kernel.h"

#include <cmath>
#include <limits>

#include "ops/activation/dispatch.h"
#include "ops/batch_norm/op.h"

namespace yoke {
namespace {

template <class S>
size_t two_sums_bytes(const TensorType& map) {
  return Launch::sum_workspace_bytes<S, 2>(map.rows(), map.channels());
}

template <class V>
struct NormCoefficients {
  V mean, scale, bias;
};

/// The per-channel inputs of BatchNorm and of both its gradients. It is also their `prepare`.
template <class T>
struct NormChannels {
  const T *mean, *variance, *weight, *bias;
  T epsilon;

  NormChannels(const Launch& launch, const BatchNorm& norm)
      : mean(launch.in<T>(BatchNorm::In::mean).data),
        variance(launch.in<T>(BatchNorm::In::variance).data),
        weight(launch.in<T>(BatchNorm::In::weight).data),
        bias(launch.in<T>(BatchNorm::In::bias).data),
        epsilon(static_cast<T>(norm.epsilon)) {}

  template <class Lanes, class V = typename Lanes::V>
  YOKE_KERNEL V deviation(Lanes lanes) const {
    return sqrt(lanes.load(variance) + V(epsilon));
  }
  template <class Lanes>
  YOKE_KERNEL NormCoefficients<typename Lanes::V> operator()(Lanes lanes) const {
    return {lanes.load(mean), lanes.load(weight) / deviation(lanes), lanes.load(bias)};
  }
};

/// The running moments that a node updates. By default there are none.
template <class T>
struct RunningMoments {
  T *mean = nullptr, *variance = nullptr;
  T keep = 0, mean_gain = 0, variance_gain = 0;

  RunningMoments() = default;
  RunningMoments(const Launch& launch, const UpdateRunningMoments& update)
      : mean(launch.state<T>(UpdateRunningMoments::In::running_mean).data),
        variance(launch.state<T>(UpdateRunningMoments::In::running_variance).data),
        keep(static_cast<T>(1 - update.momentum)),
        mean_gain(static_cast<T>(update.momentum)),
        variance_gain(static_cast<T>(update.momentum * update.unbias)) {}

  YOKE_HD void update(int64_t channel, T batch_mean, T batch_variance) const {
    const bool is_finite = std::abs(batch_mean) + batch_variance <= std::numeric_limits<T>::max();
    if (mean == nullptr || !is_finite) return;
    mean[channel] = keep * mean[channel] + mean_gain * batch_mean;
    variance[channel] = keep * variance[channel] + variance_gain * batch_variance;
  }
};

/// Computes the moments of the node's last input.
template <class S>
void compute_moments(const Launch& launch, const RunningMoments<Real<S>> running) {
  using T = Real<S>;
  const size_t last = launch.input_count() - 1;
  const int64_t rows = launch.input(last).type.rows();
  const auto x = launch.in<S>(last);
  T* mean = launch.out<T>(0).data;
  T* variance = launch.out<T>(1).data;
  // The sums are of distances from one of the values, which keeps the variance accurate when the mean is
  // large.
  const S* origin = x[rows / 3];
  launch.sum_channels<S, 2>(
      rows, launch.input(last).type.channels(), [=] YOKE_KERNEL(auto lanes) { return lanes.load(origin); },
      Staged{FetchOne<S>{x},
             [] YOKE_KERNEL(const auto& value, int64_t /*row*/, auto /*lanes*/, auto from, auto& sums) {
               const auto distance = value - from;
               sums[0] = sums[0] + distance;
               sums[1] = sums[1] + distance * distance;
             }},
      [=] YOKE_KERNEL(int64_t channel, const auto& totals) {
        const double shift = totals[0] / static_cast<double>(rows);
        const double spread = totals[1] / static_cast<double>(rows) - shift * shift;
        mean[channel] = static_cast<T>(static_cast<T>(origin[channel]) + shift);
        variance[channel] = static_cast<T>(spread < 0 ? 0 : spread);
        running.update(channel, mean[channel], variance[channel]);
      });
}

template <class S>
struct BatchMomentsKernel {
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
struct BatchNormKernel {
  BatchNorm op;
  bool accepts_slices = true;

  template <class Function>
  void run(const Launch& launch, Function function) const {
    const TensorType& type = launch.input(0).type;
    const auto x = launch.in<S>(BatchNorm::In::x);
    const auto y = launch.out<S>();
    launch.map_channels<S, access_for<Function>>(
        type.rows(), type.channels(), NormChannels<Real<S>>(launch, op),
        Staged{FetchOne<S>{x}, [=] YOKE_KERNEL(const auto& value, int64_t row, auto lanes, const auto& c) {
                 lanes.store(y[row], function.value((value - c.mean) * c.scale + c.bias));
               }});
  }
  void run(const Launch& launch) const {
    dispatch_activation<S>(launch, launch.input(0).type.channels(), op.activation,
                           [&](auto function) { run(launch, function); });
  }
};

/// A struct and no lambda, so that all activations and element types use the same compiled code.
template <class T>
struct WriteNormGradients {
  NormChannels<T> channels;
  T *dweight, *dbias;

  YOKE_KERNEL void operator()(int64_t channel, const std::array<double, 2>& totals) const {
    dweight[channel] = static_cast<T>(totals[0]) / std::sqrt(channels.variance[channel] + channels.epsilon);
    dbias[channel] = static_cast<T>(totals[1]);
  }
};

template <class S>
struct BatchNormParameterGradKernel {
  BatchNormParameterGrad op;
  bool accepts_slices = true;

  size_t workspace_bytes(const Node& node) const { return two_sums_bytes<S>(node.input_types[0]); }
  template <class Function>
  void run(const Launch& launch, Function function) const {
    using T = Real<S>;
    const TensorType& type = launch.input(0).type;
    const NormChannels<T> channels(launch, op.norm);
    const auto x = launch.in<S>(BatchNorm::In::x);
    const auto dy = launch.in<S>(BatchNorm::In::dy);
    const WriteNormGradients<T> finish{
        .channels = channels, .dweight = launch.out<T>(0).data, .dbias = launch.out<T>(1).data};
    launch.sum_channels<S, 2, access_for<Function>>(
        type.rows(), type.channels(), channels,
        Staged{FetchBoth<S>{x, dy},
               [=] YOKE_KERNEL(const auto& x_and_dy, int64_t /*row*/, auto /*lanes*/, const auto& c,
                               auto& sums) {
                 const auto centred = x_and_dy[0] - c.mean;
                 const auto dz = x_and_dy[1] * function.slope(centred * c.scale + c.bias);
                 sums[0] = sums[0] + dz * centred;
                 sums[1] = sums[1] + dz;
               }},
        finish);
  }
  void run(const Launch& launch) const {
    dispatch_activation<S>(launch, launch.input(0).type.channels(), op.norm.activation,
                           [&](auto function) { run(launch, function); });
  }
};

template <class V>
struct NormGradCoefficients : NormCoefficients<V> {
  /// The part of the gradient that flows back through the moments is `tilt * (x - mean) + offset`.
  V tilt, offset;
};

template <class S>
struct BatchNormInputGradKernel {
  BatchNormInputGrad op;
  bool accepts_slices = true;

  template <class Function>
  void run(const Launch& launch, Function function) const {
    using T = Real<S>;
    const TensorType& type = launch.input(0).type;
    const NormChannels<T> channels(launch, op.norm);
    const auto x = launch.in<S>(BatchNorm::In::x);
    const auto dy = launch.in<S>(BatchNorm::In::dy);
    const T* dweight = launch.in<T>(BatchNorm::In::dweight).data;
    const T* dbias = launch.in<T>(BatchNorm::In::dbias).data;
    const auto dx = launch.out<S>();
    // One over the number of values, on all ranks, that the moments were taken from.
    const double own_fraction = op.norm.share.is_synchronized ? op.norm.share.fraction() : 1;
    const T per_value =
        op.norm.moments_of_input ? static_cast<T>(own_fraction) / static_cast<T>(type.rows()) : T(0);
    launch.map_channels<S, access_for<Function>>(
        type.rows(), type.channels(),
        [=] YOKE_KERNEL(auto lanes) {
          using V = typename decltype(lanes)::V;
          return NormGradCoefficients<V>{channels(lanes),
                                         lanes.load(dweight) * V(per_value) / channels.deviation(lanes),
                                         lanes.load(dbias) * V(per_value)};
        },
        Staged{FetchBoth<S>{x, dy},
               [=] YOKE_KERNEL(const auto& x_and_dy, int64_t row, auto lanes, const auto& c) {
                 const auto centred = x_and_dy[0] - c.mean;
                 const auto dz = x_and_dy[1] * function.slope(centred * c.scale + c.bias);
                 lanes.store(dx[row], c.scale * (dz - (c.tilt * centred + c.offset)));
               }});
  }
  void run(const Launch& launch) const {
    dispatch_activation<S>(launch, launch.input(0).type.channels(), op.norm.activation,
                           [&](auto function) { run(launch, function); });
  }
};

template <class S>
struct RunningMomentsKernel {
  UpdateRunningMoments op;

  void run(const Launch& launch) const {
    using T = Real<S>;
    const RunningMoments<T> running(launch, op);
    const T* mean = launch.in<T>(UpdateRunningMoments::In::mean).data;
    const T* variance = launch.in<T>(UpdateRunningMoments::In::variance).data;
    launch.for_each(launch.input(0).type.elements(),
                    [=] YOKE_KERNEL(int64_t i) { running.update(i, mean[i], variance[i]); });
  }
};

const RegisterKernels<BatchMomentsKernel, TrackMomentsKernel, BatchNormKernel, BatchNormParameterGradKernel,
                      BatchNormInputGradKernel>
    batch_norm_kernels;
const RegisterRealKernels<RunningMomentsKernel> running_moments_kernels;

}  // namespace
}  // namespace yoke
