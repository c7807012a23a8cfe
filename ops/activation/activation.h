// Names an activation without its formula, so that editing one rebuilds only the kernels.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace yoke {

struct Activation {
  /// The name of one of `ActivationFunctions`.
  std::string_view name = "Identity";
  double argument = 0;

  bool operator==(const Activation&) const = default;
};

namespace activations {
inline constexpr Activation identity{}, sigmoid{"Sigmoid"}, silu{"SiLU"}, mish{"Mish"}, relu{"LeakyReLU", 0};
}

std::vector<Activation> all_activations();
/// The text that stands for the activation in a model file, such as nn.LeakyReLU(0.1).
std::string constructor_of(const Activation& activation);
/// Finds an activation by PyTorch's class name, with the constructor's argument if it takes a number.
Activation make_activation(std::string_view name, std::optional<double> argument = {});

}  // namespace yoke
