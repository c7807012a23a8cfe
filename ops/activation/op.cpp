#include "ops/activation/op.h"

#include "engine/autograd.h"

namespace yoke {

Types Activate::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  return inputs;
}

void Activate::gradient(Backward& b) const {
  b.add(0, emit(ActivateGrad{activation}, {b.output_grad(), b.input(0)}));
}

Types BiasActivate::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  require_type(inputs[1], inputs[0].per_channel());
  return {inputs[0]};
}

Types ActivateGrad::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  require_type(inputs[0], inputs[1]);
  return {inputs[0]};
}

Value activate(Value x, const Activation& activation) {
  return std::holds_alternative<Identity>(activation) ? x : emit(Activate{activation}, {x});
}

std::vector<Activation> all_activations() {
  return []<class... Each>(const std::variant<Each...>&) {
    return std::vector<Activation>{Each{}...};
  }(Activation{});
}

std::string_view name_of(const Activation& activation) {
  return std::visit([](const auto& function) { return function.name; }, activation);
}

std::string constructor_of(const Activation& activation) {
  const auto write = [](const auto& function) {
    if constexpr (requires { function.argument; })
      return fmt::format("nn.{}({})", function.name, function.argument);
    return fmt::format("nn.{}()", function.name);
  };
  return std::visit(write, activation);
}

Activation make_activation(std::string_view name, std::optional<double> argument) {
  if (name == "ReLU" && !argument) return LeakyRelu{0};
  std::string known = "ReLU";
  for (Activation activation : all_activations()) {
    known += fmt::format(", {}", name_of(activation));
    if (name_of(activation) != name) continue;
    const auto configure = [&](auto& function) {
      if constexpr (requires { function.argument; }) {
        function.argument = argument.value_or(function.argument);
      } else {
        require(!argument, "the activation {} takes no number", name);
      }
    };
    std::visit(configure, activation);
    return activation;
  }
  refuse("unknown activation {}; the known ones are {}", name, known);
}

}  // namespace yoke
