#include "ops/attention/op.h"

#include <cmath>

#include "engine/autograd.h"
#include "ops/concat/op.h"
#include "ops/examples.h"

namespace yoke {

SelfAttention::Sizes SelfAttention::sizes(const TensorType& x) const {
  const int64_t head_width = x.channels() / heads;
  return {.runs = x.shape[0] * areas,
          .length = x.shape[1] * x.shape[2] / areas,
          .head_width = head_width,
          .value_width = head_width - int64_t{2} * key_width};
}

double SelfAttention::scale() const {
  return 1 / std::sqrt(static_cast<double>(key_width));
}

Types SelfAttention::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  const TensorType& x = inputs[0];
  require_feature_map(x);
  require(heads > 0 && key_width > 0 && x.channels() % heads == 0 &&
              x.channels() / heads > int64_t{2} * key_width,
          "{} channels do not hold {} heads with queries and keys of {} channels", x.channels(), heads,
          key_width);
  require(areas > 0 && x.shape[1] * x.shape[2] % areas == 0,
          "a map of {}x{} pixels cannot be divided into {} equal areas; choose another image size",
          x.shape[1], x.shape[2], areas);
  return {x.with_channels(heads * sizes(x).value_width)};
}

void SelfAttention::gradient(Backward& b) const {
  b.add(0, emit(SelfAttentionGrad{*this}, {b.input(0), b.output_grad()}));
}

double SelfAttention::flops(const Types& inputs, const Types& /*outputs*/) const {
  const Sizes s = sizes(inputs[0]);
  const double scores = static_cast<double>(s.runs * heads * s.length) * static_cast<double>(s.length);
  return 2 * scores * static_cast<double>(key_width + s.value_width);
}

Types SelfAttentionGrad::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  require_type(inputs[1], attention.infer({inputs[0]})[0]);
  return {inputs[0]};
}

const RegisterExamples self_attention_examples{
    {SelfAttention::name,
     [](Value x) {
       return emit(SelfAttention{.heads = 2, .key_width = static_cast<int>(x.channels() / 4)},
                   {concat({x, x})});
     }},
};

}  // namespace yoke
