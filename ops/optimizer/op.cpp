#include "ops/optimizer/op.h"

#include <algorithm>

namespace yoke {

Types OptimizerStep::infer(const Types& inputs) const {
  require_inputs(inputs, 7, 8);
  const TensorType& weights = inputs[0];
  require(weights.shape.size() == 2 && weights.rows() >= group_ends.back(), "the groups lie outside {}",
          weights.str());
  require_type(inputs[1], weights);
  require_type(inputs[2], {weights.dtype, {group_ends.back(), weights.channels()}});
  require_type(inputs[3], {weights.dtype, {group_ends.back() * moments_of(method), weights.channels()}});
  require_type(inputs[4], {weights.dtype, {setting_count}});
  require_type(inputs[5], weights.per_channel());
  require_type(inputs[6], {weights.dtype, {scaler_count}});
  return inputs.size() == 8 ? CastWeights{}.infer({inputs[7], weights}) : Types{};
}

Types CastWeights::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  require_type(inputs[1], {real_of(inputs[0].dtype),
                           {std::max(inputs[0].rows(), inputs[1].rows()), inputs[0].channels()}});
  return {};
}

}  // namespace yoke
