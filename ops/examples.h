// A small use of each op that has a gradient. `yoke gradcheck NAME` checks and times it.
//
//     const RegisterExamples examples{{"cube", [](Value x) { return x * x * x; }}};
#pragma once

#include "engine/graph.h"

namespace yoke {

struct OpExample {
  std::string_view name;
  /// `x` is a random NHWC map with even sides and a multiple of 16 channels.
  Value (*build)(Value x);
};

/// Adds examples when the library that holds them is loaded.
struct RegisterExamples {
  RegisterExamples(std::initializer_list<OpExample> examples);
};

const std::vector<OpExample>& op_examples();

/// One more random operand, in the graph of `x`.
Value random_operand(Value x, TensorType type);

}  // namespace yoke
