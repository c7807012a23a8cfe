#include "ops/detection/grid.h"

#include <algorithm>
#include <limits>

namespace yoke {

TensorType AnchorGrid::head_type(DType dtype, int level) const {
  return {dtype, {images, levels[level].height, levels[level].width, int64_t{anchors} * logits()}};
}

TensorType AnchorGrid::require_labels(const Types& inputs) const {
  require(inputs.size() >= 3, "expected anchors, targets and starts");
  const DType real = real_of(inputs[LabelInputs::anchors].dtype);
  const int64_t capacity = inputs[LabelInputs::targets].rows();
  require_type(inputs[LabelInputs::anchors], {real, {level_count, anchors, 2}});
  require_type(inputs[LabelInputs::targets], {real, {capacity, target_columns}});
  require_type(inputs[LabelInputs::starts], {DType::i32, {images + 1}});
  require(capacity * slots_per_target() <= std::numeric_limits<int>::max(),
          "{} boxes in a batch are too many", capacity);
  return {DType::i32, {capacity * slots_per_target(), 2}};
}

void AnchorGrid::require_heads(const Types& inputs, size_t first) const {
  require_inputs(inputs, first + level_count);
  int64_t total = 0;
  for (int level = 0; level < level_count; ++level) {
    const TensorType expected = head_type(inputs[first].dtype, level);
    require_type(inputs[first + level],
                 expected.with_channels(std::max(expected.channels(), inputs[first + level].channels())));
    total += inputs[first + level].rows() * anchors;
  }
  require(total <= std::numeric_limits<int>::max(), "{} predictions in a batch are too many", total);
}

}  // namespace yoke
