#include "ops/pad_targets/op.h"

#include "ops/detection/grid.h"

namespace yoke {

Types PadTargets::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  const DType real = real_of(inputs[0].dtype);
  const int64_t images = inputs[1].elements() - 1;
  require_type(inputs[0], {real, {inputs[0].rows(), target_columns}});
  require_type(inputs[1], {DType::i32, {images + 1}});
  return {{real, {images, slots, 4}}, {real, {images, slots, classes}}, {real, {images, slots, 1}}};
}

}  // namespace yoke
