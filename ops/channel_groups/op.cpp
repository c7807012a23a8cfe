#include "ops/channel_groups/op.h"

#include "engine/autograd.h"
#include "ops/examples.h"

namespace yoke {

Types GroupSum::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  require_feature_map(inputs[0]);
  require(groups > 0 && inputs[0].channels() % groups == 0, "{} channels cannot be divided into {} groups",
          inputs[0].channels(), groups);
  return inputs;
}

void GroupSum::gradient(Backward& b) const {
  b.add(0, emit(*this, {b.output_grad()}));
}

void ShuffleChannels::gradient(Backward& b) const {
  b.add(0, channel_shuffle(b.output_grad(), b.output().channels() / groups));
}

const RegisterExamples channel_group_examples{
    {GroupSum::name, [](Value x) { return group_sum(x, 8); }},
    {ShuffleChannels::name, [](Value x) { return channel_shuffle(x, 2); }},
};

}  // namespace yoke
