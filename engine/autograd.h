// Reverse-mode differentiation. A gradient rule computes nothing: it emits more nodes, so it serves every
// back end. This is the rule of y = x * w:
//
//     void gradient(Backward& b) const {
//       if (b.wants(0)) b.add(0, b.output_grad() * b.input(1));
//       if (b.wants(1)) b.add(1, b.output_grad() * b.input(0));
//     }
//
// To differentiate a graph, call `grad` in ops/arithmetic/op.h.
#pragma once

#include <functional>
#include <vector>

#include "engine/graph.h"

namespace yoke {

/// Called with a position in `wanted` and its gradient, as soon as the last node that adds to it is emitted.
using OnGradient = std::function<void(size_t index, Value gradient)>;

/// Extends the graph with reverse-mode gradients, and returns one for each value in `wanted`: a null
/// value where `output` does not depend on it. `seed` is the gradient of `output`; `sum` is the op that
/// adds two gradients, since the engine knows none.
Values backpropagate(Value output, Value seed, const Values& wanted, const Op& sum,
                     const OnGradient& on_gradient = {});

/// What a gradient rule sees of the node that it differentiates.
class Backward {
 public:
  size_t input_count() const { return node_->inputs.size(); }
  Value input(size_t index) const { return {&graph_, node_->inputs.at(index)}; }
  Value output(size_t index = 0) const { return {&graph_, node_->outputs.at(index)}; }
  /// Null if nothing depends on that output.
  Value output_grad(size_t index = 0) const { return gradients_[node_->outputs.at(index)]; }
  /// Whether anything will read the gradient of this input.
  bool wants(size_t input) const { return varies_[node_->inputs.at(input)]; }

  /// Adds `gradient` to that of an input.
  void add(size_t input, Value gradient);
  /// Adds the result of `op` to the gradient of an input. The op takes the gradient so far as an optional
  /// last input and adds it itself, which saves a pass over memory.
  void accumulate(size_t input, Op op, Values inputs);

 private:
  friend Values backpropagate(Value output, Value seed, const Values& wanted, const Op& sum,
                              const OnGradient& on_gradient);
  Backward(Graph& graph, const Values& wanted, Op sum);
  void differentiate(const Node& node);

  Graph& graph_;
  Op sum_;
  const Node* node_ = nullptr;
  std::vector<bool> varies_;
  Values gradients_;
};

}  // namespace yoke
