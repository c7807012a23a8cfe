#include "engine/kernel.h"

#include <cmath>
#include <limits>

#include "ops/optimizer/op.h"

namespace yoke {
namespace {

constexpr double adam_keep = 0.999;
constexpr double rmsprop_keep = 0.99;
constexpr double adaptive_epsilon = 1e-8;

/// What is the same for every weight in one step.
template <class T>
struct Factors {
  /// What the gradient is multiplied by; zero if it overflowed.
  T gradient;
  /// Adam's corrections for moments that started at zero.
  T first_moment, second_moment;
};

/// Updates the moments, and returns what the weight moves against.
template <class V, class T>
YOKE_KERNEL V adaptive_direction(Optimizer method, const Factors<T>& factors, V g, V momentum, V& v,
                                 V& square) {
  const double keep = method == Optimizer::rmsprop ? rmsprop_keep : adam_keep;
  square = V(keep) * square + V(1 - keep) * g * g;
  if (method == Optimizer::rmsprop) return v = momentum * v + g / (sqrt(square) + V(adaptive_epsilon));
  v = momentum * v + (V(1) - momentum) * g;
  return V(factors.first_moment) * v / (sqrt(square * V(factors.second_moment)) + V(adaptive_epsilon));
}

template <class S>
struct OptimizerStepKernel {
  using T = Real<S>;
  OptimizerStep op;

  size_t workspace_bytes(const Node& /*node*/) const { return sizeof(Factors<T>); }

  /// Also moves the loss scale.
  void find_factors(const Launch& launch, Factors<T>* factors) const {
    const T* settings = launch.in<T>(4).data;
    const T* squares = launch.in<T>(5).data;
    const int64_t count = launch.input(5).type.elements();
    T* scaler = launch.state<T>(6).data;
    const OptimizerStep step = op;
    launch.for_each(1, [=] YOKE_KERNEL(int64_t /*index*/) {
      double total = 0;
      for (int64_t i = 0; i < count; ++i) total += squares[i];
      T& scale = scaler[OptimizerStep::loss_scale];
      T& good_steps = scaler[OptimizerStep::steps_since_overflow];
      const bool is_finite = total <= std::numeric_limits<double>::max();
      const double clip = step.max_norm / (std::sqrt(total) / scale + 1e-6);
      factors->gradient = is_finite ? static_cast<T>((step.max_norm > 0 && clip < 1 ? clip : 1) / scale) : 0;
      good_steps = is_finite ? good_steps + 1 : 0;
      scaler[is_finite ? OptimizerStep::taken_steps : OptimizerStep::dropped_steps] += 1;
      const double taken = std::max<double>(scaler[OptimizerStep::taken_steps], 1);
      factors->first_moment =
          static_cast<T>(1 / (1 - std::pow(double{settings[OptimizerStep::momentum]}, taken)));
      factors->second_moment = static_cast<T>(1 / (1 - std::pow(adam_keep, taken)));
      if (step.scale_growth_steps == 0) return;
      if (!is_finite) scale /= 2;
      if (is_finite && static_cast<int>(good_steps) % step.scale_growth_steps == 0) scale *= 2;
    });
  }

  void run(const Launch& launch) const {
    auto* factors = launch.workspace<Factors<T>>();
    find_factors(launch, factors);
    const TensorType& type = launch.input(0).type;
    const auto weights = launch.state<T>(0);
    const auto average = launch.state<T>(1);
    const auto gradient = launch.state<T>(2);
    const auto velocity = launch.state<T>(3);
    const T* settings = launch.in<T>(4).data;
    const int64_t narrow_rows = launch.input_count() > 7 ? launch.input(7).type.rows() : 0;
    const auto narrow = narrow_rows > 0 ? launch.state<S>(7) : Rows<S>{};
    const OptimizerStep step = op;
    launch.map_channels<S>(type.rows(), type.channels(), [=] YOKE_KERNEL(int64_t row, auto lanes) {
      using V = typename decltype(lanes)::V;
      int group = 0;
      while (group < OptimizerStep::groups && row >= step.group_ends[group]) ++group;
      V w = lanes.load(weights[row]);
      if (group < OptimizerStep::groups && factors->gradient != 0) {
        const V momentum(settings[OptimizerStep::momentum]);
        const V rate(settings[OptimizerStep::first_rate + group]);
        const V decay = V(step.decay[group]) * w;
        const V g = V(factors->gradient) * lanes.load(gradient[row]) +
                    (step.method == Optimizer::adamw ? V(0) : decay);
        V v = lanes.load(velocity[row]);
        if (step.method == Optimizer::sgd) {
          v = momentum * v + g;
          w = w - rate * (g + momentum * v);
        } else {
          T* squares = velocity[step.group_ends.back() + row];
          V square = lanes.load(squares);
          const V direction = adaptive_direction(step.method, *factors, g, momentum, v, square);
          w = w - rate * (step.method == Optimizer::adamw ? direction + decay : direction);
          lanes.store(squares, square);
        }
        lanes.store(weights[row], w);
        lanes.store(velocity[row], v);
      }
      if (group < OptimizerStep::groups) lanes.store(gradient[row], V(0));
      if (row < narrow_rows) lanes.store(narrow[row], w);
      // Written as a correction, which leaves a constant entry exactly as it is.
      lanes.store(average[row], w + V(settings[OptimizerStep::ema_decay]) * (lanes.load(average[row]) - w));
    });
  }
};

template <class S>
struct CastWeightsKernel {
  CastWeights op;

  void run(const Launch& launch) const {
    const TensorType& type = launch.input(0).type;
    const auto narrow = launch.state<S>(0);
    const auto weights = launch.in<Real<S>>(1);
    launch.map_channels<S>(type.rows(), type.channels(), [=] YOKE_KERNEL(int64_t row, auto lanes) {
      lanes.store(narrow[row], lanes.load(weights[row]));
    });
  }
};

const RegisterKernels<OptimizerStepKernel, CastWeightsKernel> registered;

}  // namespace
}  // namespace yoke
