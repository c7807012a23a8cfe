#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "engine/graph.h"
#include "ops/activation/functions.h"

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

/// (x, a value for each channel) -> activation(x + that). For inference.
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

std::vector<Activation> all_activations();
std::string_view name_of(const Activation& activation);
/// As a model file has it, such as nn.LeakyReLU(0.1).
std::string constructor_of(const Activation& activation);
/// By PyTorch's class name, with the constructor's argument if it takes a number.
Activation make_activation(std::string_view name, std::optional<double> argument = {});

}  // namespace yoke
