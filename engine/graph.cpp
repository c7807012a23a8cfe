#include "engine/graph.h"

#include <algorithm>
#include <optional>

namespace yoke {
namespace {

std::string list_types(const Types& types) {
  std::string text;
  for (const TensorType& type : types) text += (text.empty() ? "" : ", ") + type.str();
  return text;
}

}  // namespace

const TensorType& Value::type() const {
  return graph->values().at(id).type;
}

DType Node::element_type() const {
  std::optional<DType> narrowest;
  for (const Types* types : {&input_types, &output_types}) {
    for (const TensorType& type : *types) {
      if (is_floating(type.dtype)) narrowest = std::min(type.dtype, narrowest.value_or(type.dtype));
    }
  }
  return narrowest.value_or(DType::f32);
}

std::string Node::describe() const {
  return fmt::format("{}({}) -> ({}){}", op.name(), list_types(input_types), list_types(output_types),
                     label.empty() ? "" : " in " + label);
}

Value Graph::add_value(ValueInfo info) {
  const auto id = static_cast<ValueId>(values_.size());
  if (info.source != ValueInfo::Source::node) {
    require(sources_.emplace(info.name, id).second, "the graph already has a value named {}", info.name);
  }
  values_.push_back(std::move(info));
  return {this, id};
}

Value Graph::input(const std::string& name, TensorType type) {
  return add_value({.type = std::move(type), .source = ValueInfo::Source::input, .name = name});
}

Value Graph::state(const std::string& name, TensorType type) {
  const auto known = sources_.find(name);
  if (known == sources_.end() || values_[known->second].source != ValueInfo::Source::state) {
    return add_value({.type = std::move(type), .source = ValueInfo::Source::state, .name = name});
  }
  require_type(type, values_[known->second].type);
  return {this, known->second};
}

Values Graph::add(Op op, const Values& inputs) {
  Node node{.op = std::move(op), .label = label_, .is_backward = in_backward_};
  require_unique_op(node.op.name());
  try {
    for (const Value& input : inputs) {
      require(input.graph == this, "input {} belongs to another graph", node.inputs.size());
      node.inputs.push_back(input.id);
      node.input_types.push_back(input.type());
    }
    node.output_types = node.op.infer(node.input_types);
    if (node.output_types.empty()) {
      require(node.op.is_effect(), "an op without outputs would never run; give it the trait is_effect");
      require(values_[node.inputs.at(0)].source == ValueInfo::Source::state, "only state can be written");
    }
  } catch (const InputError& error) {
    refuse("{}: {}", node.op.name(), error.what());
  }
  Values results;
  for (const TensorType& type : node.output_types) {
    results.push_back(add_value({type}));
    node.outputs.push_back(results.back().id);
  }
  nodes_.push_back(std::move(node));
  return results;
}

void Graph::output(const std::string& name, Value value) {
  require(value.graph == this, "the output {} belongs to another graph", name);
  require(outputs_.emplace(name, value.id).second, "the graph already has an output named {}", name);
}

Graph Graph::without_nodes() const {
  Graph graph;
  graph.values_ = values_;
  graph.sources_ = sources_;
  graph.outputs_ = outputs_;
  return graph;
}

void Graph::prune() {
  std::vector<bool> needed(values_.size());
  for (const auto& [name, id] : outputs_) needed[id] = true;
  std::deque<Node> kept;
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    if (node->op.is_effect() || std::ranges::any_of(node->outputs, [&](ValueId id) { return needed[id]; })) {
      for (const ValueId id : node->inputs) needed[id] = true;
      kept.push_front(std::move(*node));
    }
  }
  nodes_ = std::move(kept);
  for (ValueId id = 0; id < std::ssize(values_); ++id) {
    if (needed[id] || values_[id].source != ValueInfo::Source::state) continue;
    sources_.erase(values_[id].name);
    values_[id] = {values_[id].type};
  }
}

double Graph::flops() const {
  double total = 0;
  for (const Node& node : nodes_) total += node.flops();
  return total;
}

Value emit(Op op, const Values& inputs) {
  require(!inputs.empty() && inputs[0], "{}: the first input is missing", op.name());
  return inputs[0].graph->add(std::move(op), inputs).at(0);
}

}  // namespace yoke
