#include "ops/task_align/op.h"

#include "ops/detection/points.h"

namespace yoke {

Types TaskAlign::infer(const Types& inputs) const {
  require_inputs(inputs, first_head + grid.level_count + (is_rotated ? grid.level_count + 1 : 0));
  require_point_heads(grid, inputs, first_head, grid.classes);
  if (is_rotated) require_angles(grid, inputs);
  require_point_labels(grid, inputs);
  require(min_side_level == 0 || min_side_level == 1, "the least side is the first or the second stride");
  require(top_k >= 1 && top_k <= max_top_k, "a target picks 1 to {} points, not {}", max_top_k, top_k);
  return {{DType::i32, {grid.cells()}}, {inputs[0].dtype, {grid.cells()}}, {inputs[0].dtype, {1}}};
}

}  // namespace yoke
