// The static dataflow graph. Building one computes nothing: it only records nodes and checks their types.
//
//     Graph graph;
//     const Value x = graph.input("x", {DType::f32, {8, 64}});
//     graph.output("y", softmax(x * 2.0, 1));
//     const NamedTensors results = evaluate(std::move(graph), device, {{"x", tensor}});  // engine/executor.h
#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "engine/op.h"

namespace yoke {

class Graph;
using ValueId = int;

/// A handle on an immutable tensor of a graph under construction. It does not outlive a move of the graph.
struct Value {
  Graph* graph = nullptr;
  ValueId id = -1;

  explicit operator bool() const { return graph != nullptr; }
  const TensorType& type() const;
  int64_t channels() const { return type().channels(); }
};
using Values = std::vector<Value>;

struct ValueInfo {
  enum class Source {
    node,
    input,  ///< uploaded before each run
    state,  ///< lives outside the plan, bound by name
  };
  TensorType type;
  Source source = Source::node;
  std::string name = {};
};

struct Node {
  Op op;
  std::vector<ValueId> inputs = {}, outputs = {};
  Types input_types = {}, output_types = {};
  /// Where the node comes from, such as "model.4.cv1".
  std::string label;
  /// Whether it was added after differentiation began.
  bool is_backward = false;

  double flops() const { return op.flops(input_types, output_types); }
  /// The type that selects the node's kernel: the narrowest floating-point type among its operands.
  DType element_type() const;
  /// Such as "model.4.cv1.conv conv_input_grad".
  std::string title() const { return label + (label.empty() ? "" : " ") + std::string(op.name()); }
  /// The op, label and operand types, for messages.
  std::string describe() const;
};

/// A static dataflow graph. Nodes run in the order in which they were added.
class Graph {
 public:
  Value input(const std::string& name, TensorType type);
  /// A tensor that outlives a run, such as a weight. Asking twice for one name gives the same value.
  Value state(const std::string& name, TensorType type);
  Values add(Op op, const Values& inputs);
  /// Keeps `value` readable under `name` after a run.
  void output(const std::string& name, Value value);
  /// Labels the nodes added from now on.
  void set_label(std::string label) { label_ = std::move(label); }

  /// Marks the nodes added from now on as the backward pass.
  void begin_backward() { in_backward_ = true; }

  /// A value of the same type as `original`, for a pass to produce with a node of its own.
  ValueId duplicate(ValueId original) { return add_value({values_.at(original).type}).id; }
  /// For passes, which start from `without_nodes` and put back nodes whose types are already known.
  void append(Node node) { nodes_.push_back(std::move(node)); }
  Graph without_nodes() const;
  /// Drops the nodes and the state that no output or effect depends on.
  void prune();

  const std::deque<Node>& nodes() const { return nodes_; }
  const std::deque<ValueInfo>& values() const { return values_; }
  const std::map<std::string, ValueId>& outputs() const { return outputs_; }
  /// The inputs and the state, by name.
  const std::map<std::string, ValueId>& sources() const { return sources_; }
  double flops() const;

 private:
  Value add_value(ValueInfo info);

  // Deques, so that references to a node or a type survive the adding of more.
  std::deque<Node> nodes_;
  std::deque<ValueInfo> values_;
  std::map<std::string, ValueId> sources_, outputs_;
  std::string label_;
  bool in_backward_ = false;
};

/// Adds a node with one output to the graph of its inputs.
Value emit(Op op, const Values& inputs);

}  // namespace yoke
