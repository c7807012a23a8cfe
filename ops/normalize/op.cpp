#include "ops/normalize/op.h"

#include <algorithm>

#include "engine/autograd.h"
#include "ops/arithmetic/op.h"
#include "ops/channel_groups/op.h"
#include "ops/concat/op.h"
#include "ops/elementwise/op.h"
#include "ops/examples.h"
#include "ops/modulate/op.h"

namespace yoke {

Types LayerNorm::infer(const Types& inputs) const {
  require_inputs(inputs, 3);
  require_feature_map(inputs[0]);
  require_type(inputs[1], inputs[0].per_channel());
  require_type(inputs[2], inputs[1]);
  return {inputs[0]};
}

void LayerNorm::gradient(Backward& b) const {
  const Values gradients =
      b.input(0).graph->add(LayerNormGrad{epsilon}, {b.input(0), b.input(1), b.output_grad()});
  for (size_t input = 0; input < gradients.size(); ++input) b.add(input, gradients[input]);
}

Types LayerNormGrad::infer(const Types& inputs) const {
  require_inputs(inputs, 3);
  require_type(inputs[1], inputs[0].per_channel());
  require_type(inputs[2], inputs[0]);
  return {inputs[0], inputs[1], inputs[1]};
}

int64_t PixelMoments::divisor(const TensorType& x) const {
  return std::max<int64_t>(x.shape[1] * x.shape[2] - (is_unbiased ? 1 : 0), 1);
}

Types PixelMoments::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  require_feature_map(inputs[0]);
  return {{real_of(inputs[0].dtype), {inputs[0].shape[0], 1, 1, 2 * inputs[0].channels()}}};
}

void PixelMoments::gradient(Backward& b) const {
  b.accumulate(0, PixelMomentsGrad{*this}, {b.input(0), b.output(), b.output_grad()});
}

Types PixelMomentsGrad::infer(const Types& inputs) const {
  require_inputs(inputs, 3, 4);
  require_type(inputs[1], moments.infer({inputs[0]})[0]);
  require_type(inputs[2], inputs[1]);
  if (inputs.size() == 4) require_type(inputs[3], inputs[0]);
  return {inputs[0]};
}

ImageMoments pixel_moments(Value x, bool is_unbiased) {
  const Value both = emit(PixelMoments{is_unbiased}, {x});
  return {emit(Slice{0, x.channels()}, {both}), emit(Slice{x.channels(), x.channels()}, {both})};
}

Value group_norm(Value x, int64_t groups, Value weight, Value bias, double epsilon) {
  ImageMoments moments = pixel_moments(x);
  if (groups != x.channels()) {
    // A group's variance is the mean of its channels' variances, plus the variance of their means.
    const double share = static_cast<double>(groups) / static_cast<double>(x.channels());
    const Value mean = group_sum(moments.mean, groups) * share;
    moments = {mean, group_sum(moments.variance + square(moments.mean - mean), groups) * share};
  }
  const Value scale = pow(moments.variance + epsilon, -0.5) * weight;
  return emit(Modulate{}, {x, scale, -moments.mean * scale + bias});
}

const RegisterExamples normalize_examples{
    {LayerNorm::name,
     [](Value x) {
       const TensorType type = x.type().per_channel();
       return emit(LayerNorm{}, {x, random_operand(x, type), random_operand(x, type)});
     }},
    {PixelMoments::name, [](Value x) { return emit(PixelMoments{true}, {x}); }},
    {"group_norm",
     [](Value x) {
       const TensorType type = x.type().per_channel();
       return group_norm(x, 4, random_operand(x, type), random_operand(x, type), 1e-5);
     }},
};

}  // namespace yoke
