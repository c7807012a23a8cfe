#include "engine/autograd.h"

#include <algorithm>
#include <utility>

namespace yoke {

Backward::Backward(Graph& graph, const Values& wanted, Op sum)
    : graph_(graph), sum_(std::move(sum)), varies_(graph.values().size()), gradients_(graph.values().size()) {
  for (const Value& value : wanted) {
    require(value.graph == &graph, "cannot differentiate by a value of another graph");
    varies_[value.id] = true;
  }
  for (const Node& node : graph.nodes()) {
    if (node.op.stops_gradient()) continue;
    if (std::ranges::none_of(node.inputs, [&](ValueId id) { return varies_[id]; })) continue;
    for (const ValueId id : node.outputs) varies_[id] = is_floating(graph.values()[id].type.dtype);
  }
}

void Backward::add(size_t input, Value gradient) {
  if (!wants(input)) return;
  ensure(gradient.type() == node_->input_types[input], "{} gave input {} a gradient of {}", node_->describe(),
         input, gradient.type().str());
  Value& total = gradients_[node_->inputs[input]];
  total = total ? emit(sum_, {total, gradient}) : gradient;
}

void Backward::accumulate(size_t input, Op op, Values inputs) {
  if (!wants(input)) return;
  if (const Value total = std::exchange(gradients_[node_->inputs[input]], {})) inputs.push_back(total);
  add(input, emit(std::move(op), inputs));
}

void Backward::differentiate(const Node& node) {
  const auto has_gradient = [&](ValueId id) { return static_cast<bool>(gradients_[id]); };
  const auto varies = [&](ValueId id) { return static_cast<bool>(varies_[id]); };
  if (node.op.stops_gradient() || std::ranges::none_of(node.outputs, has_gradient) ||
      std::ranges::none_of(node.inputs, varies)) {
    return;
  }
  graph_.set_label(node.label);
  node_ = &node;
  node.op.gradient(*this);
}

Values backpropagate(Value output, Value seed, const Values& wanted, const Op& sum,
                     const OnGradient& on_gradient) {
  require_type(seed.type(), output.type());
  Graph& graph = *output.graph;
  graph.begin_backward();
  Backward backward(graph, wanted, sum);
  backward.gradients_[output.id] = seed;

  // A value's gradient is complete once its first reader has been differentiated.
  std::vector<int> first_readers(graph.values().size(), 0);
  for (int index = static_cast<int>(graph.nodes().size()); index-- > 0;) {
    for (const ValueId id : graph.nodes()[index].inputs) first_readers[id] = index;
  }
  std::vector<std::vector<size_t>> completed(graph.nodes().size() + 1);
  for (size_t i = 0; i < wanted.size(); ++i) completed[first_readers[wanted[i].id]].push_back(i);

  for (size_t index = graph.nodes().size(); index-- > 0;) {
    backward.differentiate(graph.nodes()[index]);
    for (const size_t i : completed[index]) {
      if (on_gradient && backward.gradients_[wanted[i].id]) on_gradient(i, backward.gradients_[wanted[i].id]);
    }
  }
  graph.set_label("");

  Values gradients;
  for (const Value& value : wanted) gradients.push_back(backward.gradients_[value.id]);
  return gradients;
}

}  // namespace yoke
