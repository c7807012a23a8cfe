#include "ops/resize/op.h"

#include "engine/autograd.h"
#include "ops/examples.h"

namespace yoke {

Types ResizeBilinear::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  require_feature_map(inputs[0]);
  require(height > 0 && width > 0, "the size must be positive, not {}x{}", width, height);
  const Shape& x = inputs[0].shape;
  return {{inputs[0].dtype, {x[0], height, width, x[3]}}};
}

void ResizeBilinear::gradient(Backward& b) const {
  const Shape& x = b.input(0).type().shape;
  b.add(0, emit(ResizeBilinearGrad{static_cast<int>(x[1]), static_cast<int>(x[2])}, {b.output_grad()}));
}

const RegisterExamples resize_examples{
    {ResizeBilinear::name,
     [](Value x) {
       return emit(ResizeBilinear{19, 5}, {x});
     }},
};

}  // namespace yoke
