#include "ops/keypoint_align/op.h"

#include "ops/detection/points.h"

namespace yoke {

Types KeypointAlign::infer(const Types& inputs) const {
  require_inputs(inputs, keypoints_input() + 1 + align.grid.level_count);
  const TensorType& keypoints = inputs[keypoints_input()];
  const TensorType& targets = inputs[LabelInputs::targets];
  require(keypoints.shape.size() == 3, "keypoints must be [target, keypoint, 3], not {}", keypoints.str());
  require_type(keypoints, {targets.dtype, {targets.rows(), keypoints.shape[1], 3}});
  require_point_heads(align.grid, inputs, keypoints_input() + 1, keypoints.shape[1] * values_per_keypoint);
  return align.infer({inputs.begin(), inputs.begin() + static_cast<ptrdiff_t>(keypoints_input())});
}

}  // namespace yoke
