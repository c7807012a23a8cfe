#include "ops/strassen/op.h"

namespace yoke {

Types PackStrassen::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  require_feature_map(inputs[0]);
  const Shape& filter = inputs[0].shape;
  require(suits(filter), "a filter of {} does not suit", to_string(filter));
  return {{inputs[0].dtype, {filter[0] / 2, 7, filter[3] / 2}}};
}

Types StrassenConv::infer(const Types& inputs) const {
  require_inputs(inputs, 3, 4);
  require_feature_map(inputs[0]);
  const TensorType y = inputs[0].with_channels(inputs[2].channels());
  require_type(inputs[1], PackStrassen{}.infer({{y.dtype, {y.channels(), 1, 1, inputs[0].channels()}}})[0]);
  require_type(inputs[2], y.per_channel());
  if (inputs.size() == 4) require_type(inputs[3], y);
  return {y};
}

}  // namespace yoke
