#include "ops/mask_align/op.h"

#include "ops/detection/points.h"

namespace yoke {

Types MaskAlign::infer(const Types& inputs) const {
  const AnchorGrid& grid = align.grid;
  require_inputs(inputs, position(In::first_head) + grid.level_count);
  const int64_t capacity = inputs[LabelInputs::targets].rows();
  const TensorType& prototypes = inputs[position(In::prototypes)];
  require_feature_map(prototypes);
  require_type(prototypes, {inputs.back().dtype,
                            {grid.images, prototypes.shape[1], prototypes.shape[2], prototypes.channels()}});
  require_point_heads(grid, inputs, position(In::first_head), prototypes.channels());
  require_type(inputs[position(In::masks)], layout.type(grid.images, capacity));
  require_type(inputs[position(In::areas)], {DType::i32, {capacity}});
  return align.infer({inputs.begin(), inputs.begin() + static_cast<ptrdiff_t>(position(0))});
}

}  // namespace yoke
