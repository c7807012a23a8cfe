#include "ops/constant/op.h"

namespace yoke {

Types Fill::infer(const Types& inputs) const {
  require_inputs(inputs, 0);
  require(is_floating(type.dtype), "expected a floating-point type, got {}", type.str());
  return {type};
}

Types Literal::infer(const Types& inputs) const {
  require(std::ssize(values) == type.elements(), "{} values do not fill {}", values.size(), type.str());
  return Fill{type}.infer(inputs);
}

Types ArangeLike::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  require_axis(inputs[0], axis);
  Shape shape(inputs[0].shape.size(), 1);
  shape[axis] = inputs[0].shape[axis];
  require(shape[axis] <= max_indexed_size, "cannot count to {} exactly", shape[axis]);
  return {{real_of(inputs[0].dtype), shape}};
}

Value full(Graph& graph, TensorType type, double value) {
  return graph.add(Fill{std::move(type), value}, {})[0];
}

Value constant(Graph& graph, TensorType type, std::vector<double> values) {
  return graph.add(Literal{std::move(type), std::move(values)}, {})[0];
}

Value arange(Graph& graph, int64_t count, DType dtype) {
  require(count > 0, "arange: the count must be positive, not {}", count);
  return arange_like(full(graph, {dtype, {count}}, 0), 0);
}

Value arange_like(Value x, int axis) {
  return emit(ArangeLike{axis}, {x});
}

}  // namespace yoke
