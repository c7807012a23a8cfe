#include "ops/examples.h"

namespace yoke {
namespace {

std::vector<OpExample>& example_registry() {
  static std::vector<OpExample> examples;
  return examples;
}

}  // namespace

RegisterExamples::RegisterExamples(std::initializer_list<OpExample> examples) {
  example_registry().insert(example_registry().end(), examples);
}

const std::vector<OpExample>& op_examples() {
  return example_registry();
}

Value random_operand(Value x, TensorType type) {
  return x.graph->input(fmt::format("operand {}", x.graph->sources().size()), std::move(type));
}

}  // namespace yoke
