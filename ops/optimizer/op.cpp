#include "ops/optimizer/op.h"

#include <algorithm>

namespace yoke {

Types OptimizerStep::infer(const Types& inputs) const {
  const size_t half_weights = half_weights_input();
  require_inputs(inputs, half_weights, half_weights + 1);
  const TensorType& weights = inputs[In::weights];
  require(weights.shape.size() == 2 && weights.rows() >= group_ends.back(), "the groups lie outside {}",
          weights.str());
  require_type(inputs[In::ema], weights);
  require_type(inputs[In::gradient], {weights.dtype, {group_ends.back(), weights.channels()}});
  require_type(inputs[In::velocity],
               {weights.dtype, {group_ends.back() * moments_of(method), weights.channels()}});
  require_type(inputs[In::settings], {weights.dtype, {setting_count}});
  require_type(inputs[In::squares], weights.per_channel());
  require_type(inputs[In::scaler], {weights.dtype, {scaler_count}});
  if (method == Optimizer::musgd) require_type(inputs[In::rate_boosts], {weights.dtype, {group_ends.back()}});
  return inputs.size() > half_weights ? CastWeights{}.infer({inputs[half_weights], weights}) : Types{};
}

Types CastWeights::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  require_type(inputs[1], {real_of(inputs[0].dtype),
                           {std::max(inputs[0].rows(), inputs[1].rows()), inputs[0].channels()}});
  return {};
}

}  // namespace yoke
