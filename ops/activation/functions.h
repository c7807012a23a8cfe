// The activations, each with its value and its derivative (`slope`). V is a SIMD pack of float or double, on
// the CPU or the GPU.
#pragma once

#include <tuple>

#include "engine/error.h"
#include "ops/activation/activation.h"
#include "ops/activation/logistic.h"

namespace yoke {

struct Identity {
  static constexpr auto name = "Identity";
  template <class V>
  YOKE_KERNEL V value(V x) const {
    return x;
  }
  template <class V>
  YOKE_KERNEL V slope(V /*x*/) const {
    return V(1);
  }
};

struct Sigmoid {
  static constexpr auto name = "Sigmoid";
  template <class V>
  YOKE_KERNEL V value(V x) const {
    return logistic(x);
  }
  template <class V>
  YOKE_KERNEL V slope(V x) const {
    const V s = value(x);
    return s * (V(1) - s);
  }
};

struct Silu {
  static constexpr auto name = "SiLU";
  template <class V>
  YOKE_KERNEL V value(V x) const {
    return x / (V(1) + exp(-x));
  }
  template <class V>
  YOKE_KERNEL V slope(V x) const {
    const V s = logistic(x);
    return s * (V(1) + x * (V(1) - s));
  }
};

struct LeakyRelu {
  static constexpr auto name = "LeakyReLU";
  /// The slope below zero.
  double argument = 0.01;
  template <class V>
  YOKE_KERNEL V value(V x) const {
    return select(x > V(0), x, x * V(argument));
  }
  template <class V>
  YOKE_KERNEL V slope(V x) const {
    return select(x > V(0), V(1), V(argument));
  }
};

/// x * tanh(softplus(x)), with the tanh as a fraction in e^x (arXiv:1908.08681).
struct Mish {
  static constexpr auto name = "Mish";

  template <class V>
  YOKE_KERNEL V value(V x) const {
    const V e = exp(select(x > V(20), V(20), x));
    const V n = e * (e + V(2));
    return x * (n / (n + V(2)));
  }
  template <class V>
  YOKE_KERNEL V slope(V x) const {
    const V e = exp(select(x > V(20), V(20), x));
    const V n = e * (e + V(2));
    const V r = V(1) / (n + V(2));
    return select(x > V(20), V(1), (n + V(4) * x * e * (e + V(1)) * r) * r);
  }
};

struct Relu6 {
  static constexpr auto name = "ReLU6";

  template <class V>
  YOKE_KERNEL V value(V x) const {
    return select(V(0) > x, V(0), select(x > V(6), V(6), x));
  }
  template <class V>
  YOKE_KERNEL V slope(V x) const {
    return select(x > V(0), select(V(6) > x, V(1), V(0)), V(0));
  }
};

struct Hardswish {
  static constexpr auto name = "Hardswish";

  template <class V>
  YOKE_KERNEL V value(V x) const {
    return x * Relu6{}.value(x + V(3)) * V(1.0 / 6);
  }
  template <class V>
  YOKE_KERNEL V slope(V x) const {
    return select(x > V(-3), select(V(3) > x, x * V(1.0 / 3) + V(0.5), V(1)), V(0));
  }
};

struct Elu {
  static constexpr auto name = "ELU";
  /// How far below zero it goes.
  double argument = 1;

  template <class V>
  YOKE_KERNEL V value(V x) const {
    return select(x > V(0), x, V(argument) * (exp(x) - V(1)));
  }
  template <class V>
  YOKE_KERNEL V slope(V x) const {
    return select(x > V(0), V(1), V(argument) * exp(x));
  }
};

/// x times the standard normal distribution at x (arXiv:1606.08415). The distribution is formula 26.2.17 of
/// Abramowitz and Stegun, which is within 7.5e-8 and needs only the exponential that the slope has anyway.
struct Gelu {
  static constexpr auto name = "GELU";

  template <class V>
  YOKE_KERNEL static V density(V x) {
    return exp(x * x * V(-0.5)) * V(0.3989422804014327);
  }
  template <class V>
  YOKE_KERNEL static V distribution(V x, V density_at_x) {
    const V t = V(1) / (V(1) + V(0.2316419) * abs(x));
    const V high_terms = V(1.781477937) + t * (V(-1.821255978) + t * V(1.330274429));
    const V tail = density_at_x * t * (V(0.319381530) + t * (V(-0.356563782) + t * high_terms));
    return select(x > V(0), V(1) - tail, tail);
  }
  template <class V>
  YOKE_KERNEL V value(V x) const {
    return x * distribution(x, density(x));
  }
  template <class V>
  YOKE_KERNEL V slope(V x) const {
    const V density_at_x = density(x);
    return distribution(x, density_at_x) + x * density_at_x;
  }
};

/// This list gives each activation its name in model files, its kernels, its ONNX form and its tests.
using ActivationFunctions = std::tuple<Identity, Sigmoid, Silu, LeakyRelu, Mish, Relu6, Hardswish, Elu, Gelu>;

template <class Function>
concept TakesArgument = std::is_same_v<decltype(Function::argument), double>;

template <class Use>
void for_each_function(const Use& use) {
  std::apply([&](auto... functions) { (use(functions), ...); }, ActivationFunctions{});
}

/// Calls `use` with the function that `activation` names.
template <class Use>
void with_function(const Activation& activation, const Use& use) {
  int uses = 0;
  for_each_function([&](auto function) {
    if (activation.name != function.name) return;
    if constexpr (TakesArgument<decltype(function)>) function.argument = activation.argument;
    ++uses;
    use(function);
  });
  require(uses == 1, "{} activations are named {}", uses, activation.name);
}

}  // namespace yoke
