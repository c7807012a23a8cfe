#include "ops/activation/functions.h"

namespace yoke {
namespace {

bool takes_argument(const Activation& activation) {
  bool takes = false;
  with_function(activation, [&](auto function) { takes = TakesArgument<decltype(function)>; });
  return takes;
}

}  // namespace

std::vector<Activation> all_activations() {
  std::vector<Activation> all;
  for_each_function([&](auto function) {
    all.push_back({function.name});
    if constexpr (TakesArgument<decltype(function)>) all.back().argument = function.argument;
  });
  return all;
}

std::string constructor_of(const Activation& activation) {
  return takes_argument(activation) ? fmt::format("nn.{}({})", activation.name, activation.argument)
                                    : fmt::format("nn.{}()", activation.name);
}

Activation make_activation(std::string_view name, std::optional<double> argument) {
  if (name == "ReLU" && !argument) return activations::relu;
  std::string known = "ReLU";
  for (const Activation& activation : all_activations()) {
    known += fmt::format(", {}", activation.name);
    if (activation.name != name) continue;
    require(!argument || takes_argument(activation), "the activation {} takes no number", name);
    return {activation.name, argument.value_or(activation.argument)};
  }
  refuse("unknown activation {}; the known ones are {}", name, known);
}

}  // namespace yoke
