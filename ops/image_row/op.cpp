#include "ops/image_row/op.h"

namespace yoke {

Types ImageRow::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  const int64_t images = inputs[0].shape.at(0);
  require_type(inputs[0], {real_of(inputs[0].dtype), {images, 1, 1, inputs[0].channels()}});
  return {{inputs[0].dtype, {images, 1, leading_columns + inputs[0].channels()}}};
}

}  // namespace yoke
