// Values that depend on no data.
//
//     const Value gains = constant(graph, {x.type().dtype, {3}}, {4.0, 1.0, 0.4});
//     const Value columns = arange_like(map, 2);  // [1, 1, width, 1]
#pragma once

#include "engine/graph.h"

namespace yoke {

/// () -> a tensor of one value.
struct Fill {
  static constexpr auto name = "fill";
  static constexpr bool is_cheap = true;
  TensorType type;
  double value = 0;

  Types infer(const Types& inputs) const;
};

/// () -> a small tensor of the given values. They travel as kernel arguments, so a large table is better
/// given as state.
struct Literal {
  static constexpr auto name = "literal";
  static constexpr bool is_cheap = true;
  TensorType type;
  std::vector<double> values;

  Types infer(const Types& inputs) const;
};

/// (x) -> 0, 1, 2... along one axis of x, with a size of 1 on the other axes. It reads only the shape of x.
struct ArangeLike {
  static constexpr auto name = "arange_like";
  static constexpr OpTraits traits{.stops_gradient = true};
  int axis;

  Types infer(const Types& inputs) const;
};

Value full(Graph& graph, TensorType type, double value);
/// `values` are in row-major order.
Value constant(Graph& graph, TensorType type, std::vector<double> values);
/// 0 to `count` - 1. The type is float32, or float64 if `dtype` is, since 16 bits hold few whole numbers.
Value arange(Graph& graph, int64_t count, DType dtype);
/// The same along an axis of x. Unlike `arange`, it exports to an ONNX file that takes any image size.
Value arange_like(Value x, int axis);

/// Positions are whole numbers in float32, which is exact only up to here.
constexpr int64_t max_indexed_size = 1 << 24;

}  // namespace yoke
