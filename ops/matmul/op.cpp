#include "ops/matmul/op.h"

#include "engine/autograd.h"
#include "ops/examples.h"
#include "ops/layout/op.h"

namespace yoke {

MatMul::Sizes MatMul::sizes(const Types& inputs) const {
  const Shape& a = inputs[0].shape;
  const int64_t down = a[a.size() - 2];
  return {.products = elements_of({a.begin(), a.end() - 2}),
          .rows = transposes_first ? a.back() : down,
          .columns = inputs[1].channels(),
          .depth = transposes_first ? down : a.back()};
}

Types MatMul::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  require(is_floating(inputs[0].dtype) && inputs[0].shape.size() >= 2, "expected matrices, got {}",
          inputs[0].str());
  const Sizes s = sizes(inputs);
  TensorType type = inputs[0].with_channels(s.columns);
  int64_t& rows = type.shape[type.shape.size() - 2];
  rows = s.depth;
  require_type(inputs[1], type);
  rows = s.rows;
  return {type};
}

void MatMul::gradient(Backward& b) const {
  const Value dy = b.output_grad();
  if (b.wants(0)) {
    b.add(0, transposes_first ? matmul(b.input(1), transpose(dy)) : matmul(dy, transpose(b.input(1))));
  }
  if (b.wants(1)) b.add(1, emit(MatMul{!transposes_first}, {b.input(0), dy}));
}

const RegisterExamples matmul_examples{
    {MatMul::name,
     [](Value x) {
       const Shape& map = x.type().shape;
       return matmul(x, random_operand(x, {x.type().dtype, {map[0], map[1], map[3], map[3]}}));
     }},
};

}  // namespace yoke
