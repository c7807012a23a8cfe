#include "ops/detection/points.h"

namespace yoke {

void require_point_heads(const AnchorGrid& grid, const Types& inputs, size_t first, int64_t channels) {
  require(grid.anchors == 1 && inputs.size() >= first + grid.level_count,
          "expected a head for each of {} levels", grid.level_count);
  int64_t total = 0;
  for (int level = 0; level < grid.level_count; ++level) {
    const TensorType& head = inputs[first + level];
    require_type(
        head, grid.head_type(inputs[first].dtype, level).with_channels(std::max(channels, head.channels())));
    total += head.rows();
  }
  require(total <= std::numeric_limits<int>::max(), "{} predictions in a batch are too many", total);
}

void require_point_labels(const AnchorGrid& grid, const Types& inputs) {
  require(inputs.size() >= 3, "expected distances, targets and starts");
  const DType real = real_of(inputs[LabelInputs::distances].dtype);
  require_type(inputs[LabelInputs::distances], {real, {grid.cells(), 4}});
  require_type(inputs[LabelInputs::targets], {real, {inputs[LabelInputs::targets].rows(), target_columns}});
  require_type(inputs[LabelInputs::starts], {DType::i32, {grid.images + 1}});
}

void require_angles(const AnchorGrid& grid, const Types& inputs) {
  require_point_heads(grid, inputs, inputs.size() - 1 - grid.level_count, 1);
  require_type(inputs.back(), inputs[LabelInputs::targets].with_channels(2));
}

}  // namespace yoke
