#include "ops/max_pool/op.h"

#include "engine/autograd.h"
#include "ops/examples.h"

namespace yoke {

int64_t PoolAxis::pooled_size(int64_t length) const {
  require(size > 0 && stride > 0 && padding >= 0 && padding <= size / 2 && trailing >= 0 &&
              padding + trailing < size,
          "bad window: size {}, stride {}, padding {}", size, stride, padding);
  const int64_t padded = length + int64_t{2} * padding + trailing;
  require(padded >= size, "a window of {} does not fit {} pixels", size, length);
  return (padded - size) / stride + 1;
}

Types MaxPool::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  require_feature_map(inputs[0]);
  require(int64_t{down.size} * across.size <= 256, "a window of {}x{} has over 256 pixels", down.size,
          across.size);
  const Shape& x = inputs[0].shape;
  const Shape y{x[0], down.pooled_size(x[1]), across.pooled_size(x[2]), x[3]};
  return {{inputs[0].dtype, y}, {DType::u8, y}};
}

void MaxPool::gradient(Backward& b) const {
  b.accumulate(0, MaxPoolGrad{*this, b.input(0).type()}, {b.output_grad(), b.output(1)});
}

Types MaxPoolGrad::infer(const Types& inputs) const {
  require_inputs(inputs, 2, 3);
  const Types pooled = pool.infer({input});
  require_type(inputs[0], pooled[0]);
  require_type(inputs[1], pooled[1]);
  if (inputs.size() == 3) require_type(inputs[2], input);
  return {input};
}

Value max_pool(Value x, const PoolAxis& axis) {
  if (axis.size <= 3) return emit(MaxPool{axis, axis}, {x});
  // Across and then down finds the same first maximum, with 2k comparisons instead of k^2.
  return emit(MaxPool{axis, {}}, {emit(MaxPool{{}, axis}, {x})});
}

const RegisterExamples max_pool_examples{
    {MaxPool::name, [](Value x) { return max_pool(x, {.size = 3, .stride = 2, .padding = 1}); }},
};

}  // namespace yoke
