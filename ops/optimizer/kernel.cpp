#include "engine/kernel.h"

#include <cmath>

#include "ops/optimizer/gradient_factor.h"
#include "ops/optimizer/op.h"

namespace yoke {
namespace {

constexpr double adam_beta2 = 0.999;
constexpr double rmsprop_alpha = 0.99;
constexpr double adaptive_epsilon = 1e-8;

/// What is the same for every weight in one step.
template <class T>
struct StepFactors {
  /// What the gradient is multiplied by; zero if it overflowed.
  T gradient;
  /// Adam's corrections for moments that started at zero.
  T first_moment, second_moment;
  /// NAdam's weight of the gradient itself, beside the first moment.
  T lookahead;
  /// RAdam does not divide by the second moment until that rests on enough steps.
  bool is_adaptive;
};

/// NAdam's momentum at a step, which starts at half of `beta` (Dozat, 2016).
YOKE_HD inline double nadam_momentum(double beta, double step) {
  return beta * (1 - std::pow(0.96, 0.004 * step) / 2);
}

/// Fills in the factors of Adam or one of its variants, for a step that is counted from 1.
template <class T>
YOKE_HD void find_adam_factors(Optimizer method, double beta, double step, StepFactors<T>& factors) {
  double first = 1 / (1 - std::pow(beta, step));
  double second = 1 / (1 - std::pow(adam_beta2, step));
  factors.lookahead = 0;
  factors.is_adaptive = true;
  if (method == Optimizer::nadam) {
    // The product halves at each of the early steps, so later ones cannot change the result.
    constexpr int last_step_that_counts = 64;
    double product = 1;
    for (int i = 1; i <= step && i <= last_step_that_counts; ++i) product *= nadam_momentum(beta, i);
    const double next = nadam_momentum(beta, step + 1);
    factors.lookahead = static_cast<T>((1 - nadam_momentum(beta, step)) / (1 - product));
    first = next / (1 - product * next);
  } else if (method == Optimizer::radam) {
    // Liu et al., 2020: the length of the plain average that the second moment is worth, and its limit.
    constexpr double limit = 2 / (1 - adam_beta2) - 1;
    const double length = limit - 2 * step * (second - 1);
    factors.is_adaptive = length > 5;
    if (factors.is_adaptive)
      first *= std::sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length) / second);
    second = 1;
  }
  factors.first_moment = static_cast<T>(first);
  factors.second_moment = static_cast<T>(second);
}

/// Updates the two moments, `v` and `square`, and returns the direction that is subtracted from the weight.
template <class V, class T>
YOKE_KERNEL V adaptive_direction(Optimizer method, const StepFactors<T>& factors, V g, V momentum, V& v,
                                 V& square) {
  if (method == Optimizer::adamax) {
    // Its second moment is the largest recent gradient, and not the mean square.
    const V decayed = V(adam_beta2) * square;
    const V latest = abs(g) + V(adaptive_epsilon);
    square = select(decayed > latest, decayed, latest);
    v = momentum * v + (V(1) - momentum) * g;
    return V(factors.first_moment) * v / square;
  }
  const double square_decay = method == Optimizer::rmsprop ? rmsprop_alpha : adam_beta2;
  square = V(square_decay) * square + V(1 - square_decay) * g * g;
  if (method == Optimizer::rmsprop) {
    v = momentum * v + g / (sqrt(square) + V(adaptive_epsilon));
    return v;
  }
  v = momentum * v + (V(1) - momentum) * g;
  V direction = V(factors.first_moment) * v;
  if (method == Optimizer::nadam) direction = direction + V(factors.lookahead) * g;
  if (!factors.is_adaptive) return direction;
  return direction / (sqrt(square * V(factors.second_moment)) + V(adaptive_epsilon));
}

template <class S>
struct OptimizerStepKernel {
  using T = Real<S>;
  using In = OptimizerStep::In;
  OptimizerStep op;

  size_t workspace_bytes(const Node& /*node*/) const { return sizeof(StepFactors<T>); }

  /// One thread computes the factors, counts the step and adjusts the loss scale.
  void find_factors(const Launch& launch, StepFactors<T>* factors) const {
    const T* settings = launch.in<T>(In::settings).data;
    const T* squares = launch.in<T>(In::squares).data;
    const int64_t count = launch.input(In::squares).type.elements();
    T* scaler = launch.state<T>(In::scaler).data;
    const OptimizerStep step = op;
    launch.for_each(1, [=] YOKE_KERNEL(int64_t /*index*/) {
      T& scale = scaler[OptimizerStep::loss_scale];
      T& good_steps = scaler[OptimizerStep::steps_since_overflow];
      const double factor = gradient_factor(squares, count, scale, step.max_norm);
      const bool is_finite = factor != 0;
      factors->gradient = static_cast<T>(factor);
      good_steps = is_finite ? good_steps + 1 : 0;
      scaler[is_finite ? OptimizerStep::taken_steps : OptimizerStep::dropped_steps] += 1;
      const double taken = std::max<double>(scaler[OptimizerStep::taken_steps], 1);
      find_adam_factors(step.method, settings[OptimizerStep::momentum], taken, *factors);
      if (step.scale_growth_steps == 0) return;
      if (!is_finite) scale /= 2;
      if (is_finite && static_cast<int>(good_steps) % step.scale_growth_steps == 0) scale *= 2;
    });
  }

  void run(const Launch& launch) const {
    auto* factors = launch.workspace<StepFactors<T>>();
    find_factors(launch, factors);
    const TensorType& type = launch.input(In::weights).type;
    const auto weights = launch.state<T>(In::weights);
    const auto ema = launch.state<T>(In::ema);
    const auto gradient = launch.state<T>(In::gradient);
    const auto velocity = launch.state<T>(In::velocity);
    const T* settings = launch.in<T>(In::settings).data;
    const T* boosts = op.method == Optimizer::musgd ? launch.in<T>(In::rate_boosts).data : nullptr;
    const size_t half_input = op.half_weights_input();
    const int64_t half_rows = launch.input_count() > half_input ? launch.input(half_input).type.rows() : 0;
    const auto half_weights = half_rows > 0 ? launch.state<S>(half_input) : Rows<S>{};
    const OptimizerStep step = op;
    launch.map_channels<S>(type.rows(), type.channels(), [=] YOKE_KERNEL(int64_t row, auto lanes) {
      using V = typename decltype(lanes)::V;
      int group = 0;
      while (group < OptimizerStep::groups && row >= step.group_ends[group]) ++group;
      V w = lanes.load(weights[row]);
      if (group < OptimizerStep::groups && factors->gradient != 0) {
        const V momentum(settings[OptimizerStep::momentum]);
        const T boost = boosts != nullptr ? boosts[row] * settings[OptimizerStep::first_rate] : 0;
        const V rate(settings[OptimizerStep::first_rate + group] + boost);
        const V decay = V(step.decay[group]) * w;
        const V g = V(factors->gradient) * lanes.load(gradient[row]) +
                    (step.method == Optimizer::adamw ? V(0) : decay);
        V v = lanes.load(velocity[row]);
        if (step.method == Optimizer::sgd || step.method == Optimizer::musgd) {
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
      if (row < half_rows) lanes.store(half_weights[row], w);
      // In this form, the EMA of a weight that never changes stays exactly equal to it.
      lanes.store(ema[row], w + V(settings[OptimizerStep::ema_decay]) * (lanes.load(ema[row]) - w));
    });
  }
};

template <class S>
struct CastWeightsKernel {
  CastWeights op;

  void run(const Launch& launch) const {
    const TensorType& type = launch.input(0).type;
    const auto half_weights = launch.state<S>(0);
    const auto weights = launch.in<Real<S>>(1);
    launch.map_channels<S>(type.rows(), type.channels(), [=] YOKE_KERNEL(int64_t row, auto lanes) {
      lanes.store(half_weights[row], lanes.load(weights[row]));
    });
  }
};

const RegisterKernels<OptimizerStepKernel, CastWeightsKernel> optimizer_kernels;

}  // namespace
}  // namespace yoke
