#include "ops/point_decode/op.h"

#include "ops/detection/points.h"

namespace yoke {

Types DflDecode::infer(const Types& inputs) const {
  require_inputs(inputs, grid.level_count);
  require(reg_max >= 1 && reg_max <= highest_reg_max, "a side has 1 to {} bins, not {}", highest_reg_max,
          reg_max);
  require_point_heads(grid, inputs, 0, int64_t{4} * reg_max);
  return {{real_of(inputs[0].dtype), {grid.cells(), 4}}};
}

Types DecodePoints::infer(const Types& inputs) const {
  require_inputs(inputs, first_class_head() + grid.level_count);
  require_point_heads(grid, inputs, first_class_head(), grid.classes);
  if (extras.width > 0) require_point_heads(grid, inputs, 1, extras.width);
  require_type(inputs[0], {real_of(inputs[1].dtype), {grid.cells(), 4}});
  return {{inputs[0].dtype, {grid.images, grid.cells() / grid.images, grid.logits() + extras.width}}};
}

}  // namespace yoke
