// Python's hold on a graph. Python names a value by its id, and every id is checked, so no program can reach
// a value or a graph that is gone.
#pragma once

#include <memory>

#include "engine/graph.h"

namespace yoke::python {

class GraphHandle {
 public:
  /// A new graph, which the handle owns.
  GraphHandle() : owned_(std::make_unique<Graph>()), graph_(owned_.get()) {}
  /// A model's graph, until `expire`.
  explicit GraphHandle(Graph& borrowed) : graph_(&borrowed) {}

  void expire() { graph_ = nullptr; }
  bool is_borrowed() const { return !owned_; }

  Graph& graph() const {
    require(
        graph_ != nullptr,
        "this value belongs to a graph that is already built; a block or a loss cannot keep values from one "
        "call to the next");
    return *graph_;
  }
  Value value(ValueId id) const {
    require(id >= 0 && id < std::ssize(graph().values()), "the graph has no value {}", id);
    return {graph_, id};
  }
  Values values(const std::vector<ValueId>& ids) const {
    Values all;
    for (const ValueId id : ids) all.push_back(value(id));
    return all;
  }

 private:
  std::unique_ptr<Graph> owned_;
  Graph* graph_;
};

inline std::vector<ValueId> ids_of(const Values& values) {
  std::vector<ValueId> ids;
  for (const Value& value : values) ids.push_back(value.id);
  return ids;
}

}  // namespace yoke::python
