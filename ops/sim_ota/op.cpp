#include "ops/sim_ota/op.h"

namespace yoke {

Types SimOta::infer(const Types& inputs) const {
  grid.require_heads(inputs, In::first_head);
  require_type(inputs[In::candidates], grid.require_labels(inputs));
  require(top_ious > 0 && top_ious <= max_top_ious, "cannot sum the top {} IoUs", top_ious);
  return {inputs[In::candidates]};
}

}  // namespace yoke
