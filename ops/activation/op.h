#pragma once

#include "engine/graph.h"
#include "ops/activation/activation.h"

namespace yoke {

/// (x) -> activation(x)
struct Activate {
  static constexpr auto name = "activate";
  static constexpr bool is_cheap = true;
  Activation activation;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  Sharing sharing(const Types& /*inputs*/) const { return {.overwrites = {0}}; }
};

/// (x, bias) -> activation(x + bias), with a bias for each channel. For inference.
struct BiasActivate {
  static constexpr auto name = "bias_activate";
  Activation activation;

  Types infer(const Types& inputs) const;
  Sharing sharing(const Types& /*inputs*/) const { return {.overwrites = {0}}; }
};

/// (dy, x) -> dx
struct ActivateGrad {
  static constexpr auto name = "activate_grad";
  Activation activation;

  Types infer(const Types& inputs) const;
  Sharing sharing(const Types& /*inputs*/) const { return {.overwrites = {1, 0}}; }
};

Value activate(Value x, const Activation& activation);

}  // namespace yoke
