#include "ops/mask_areas/op.h"

namespace yoke {

Types MaskAreas::infer(const Types& inputs) const {
  require_inputs(inputs, In::masks + 1);
  const int64_t capacity = inputs[In::targets].rows();
  const int64_t images = inputs[In::starts].elements() - 1;
  require_type(inputs[In::starts], {DType::i32, {images + 1}});
  require_type(inputs[In::masks], layout.type(images, capacity));
  return {{DType::i32, {capacity}}};
}

}  // namespace yoke
