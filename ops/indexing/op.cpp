#include "ops/indexing/op.h"

#include "engine/autograd.h"
#include "ops/elementwise/op.h"
#include "ops/examples.h"
#include "ops/layout/op.h"

namespace yoke {
namespace {

Shape with_size(Shape shape, int axis, int64_t size) {
  shape[axis] = size;
  return shape;
}

}  // namespace

Types Gather::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  const TensorType& x = inputs[0];
  const TensorType& indices = inputs[1];
  require_axis(x, axis);
  require_axis(indices, axis);
  require_type(indices, {real_of(x.dtype), with_size(x.shape, axis, indices.shape[axis])});
  require(x.shape[axis] <= max_indexed_size && indices.shape[axis] <= max_indexed_size,
          "an axis may have at most {} positions", max_indexed_size);
  return {{x.dtype, indices.shape}};
}

void Gather::gradient(Backward& b) const {
  if (!b.wants(0)) return;
  b.add(0, emit(GatherGrad{axis, b.input(0).type().shape[axis]}, {b.output_grad(), b.input(1)}));
}

Types GatherGrad::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  require_axis(inputs[0], axis);
  const TensorType dx{inputs[0].dtype, with_size(inputs[0].shape, axis, size)};
  require_type(inputs[0], Gather{axis}.infer({dx, inputs[1]})[0]);
  return {dx};
}

Value gather(Value x, int axis, Value indices) {
  const Shape& from = x.type().shape;
  const Shape& picks = indices.type().shape;
  require(from.size() == picks.size() && axis >= 0 && axis < std::ssize(from),
          "gather: {} and its indices {} must have the same number of axes, with an axis {}", x.type().str(),
          indices.type().str(), axis);
  const Shape common = broadcast_shapes(from, picks);
  return emit(Gather{axis},
              {broadcast(x, with_size(common, axis, from[axis])),
               broadcast(cast(indices, real_of(x.type().dtype)), with_size(common, axis, picks[axis]))});
}

Value one_hot(Value indices, int64_t classes) {
  // A side of 0 keeps its size, so the ONNX form holds for any shape.
  Shape column(indices.type().shape.size(), 0);
  column.push_back(1);
  const Value wide = upcast(indices);
  return equal(reshape(wide, column), arange(*wide.graph, classes, wide.type().dtype));
}

const RegisterExamples indexing_examples{
    {Gather::name,
     [](Value x) { return gather(x, 1, floor(arange_like(x, 1) / 3) + arange_like(x, 2) - 1); }},
    {"one_hot",
     [](Value x) {
       return upcast(x) * one_hot(arange(*x.graph, x.type().shape[2], x.type().dtype), x.channels());
     }},
};

}  // namespace yoke
