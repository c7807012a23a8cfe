#include "ops/batch_norm/op.h"

#include <algorithm>

#include "engine/autograd.h"
#include "ops/examples.h"

namespace yoke {
namespace {

/// Every operand but x and dy has one value for each channel.
void require_norm_operands(const Types& inputs, size_t count) {
  require_inputs(inputs, count);
  for (size_t i = 1; i < count; ++i) {
    require_type(inputs[i], i == BatchNorm::In::dy ? inputs[0] : inputs[0].per_channel());
  }
}

Values moments_of_batch(Value x, const BatchNormState& state, const BatchShare& share, double momentum) {
  const int64_t rows =
      share.is_synchronized ? x.type().rows() / x.type().shape[0] * share.all_images : x.type().rows();
  const auto count = static_cast<double>(rows);
  const UpdateRunningMoments update{.momentum = momentum, .unbias = count / std::max(count - 1, 1.0)};
  if (!share.is_synchronized) {
    return share.is_blank()
               ? x.graph->add(BatchMoments{}, {x})
               : x.graph->add(TrackMoments{update}, {state.running_mean, state.running_variance, x});
  }
  Values moments = x.graph->add(MergeMoments{share.fraction()}, x.graph->add(BatchMoments{}, {x}));
  x.graph->add(update, {state.running_mean, state.running_variance, moments[0], moments[1]});
  return moments;
}

}  // namespace

Types BatchMoments::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  return {inputs[0].per_channel(), inputs[0].per_channel()};
}

Types BatchNorm::infer(const Types& inputs) const {
  require_norm_operands(inputs, 5);
  return {inputs[0]};
}

void BatchNorm::gradient(Backward& b) const {
  Values operands{b.input(In::x),      b.input(In::mean), b.input(In::variance),
                  b.input(In::weight), b.input(In::bias), b.output_grad()};
  Graph& graph = *b.input(In::x).graph;
  Values sums = graph.add(BatchNormParameterGrad{*this}, operands);
  b.add(In::weight, sums[0]);
  b.add(In::bias, sums[1]);
  if (!b.wants(In::x)) return;
  if (share.is_synchronized) sums = graph.add(AllReduce{}, sums);
  operands.insert(operands.end(), sums.begin(), sums.end());
  b.add(In::x, emit(BatchNormInputGrad{*this}, operands));
}

Types BatchNormParameterGrad::infer(const Types& inputs) const {
  require_norm_operands(inputs, 6);
  return {inputs[1], inputs[1]};
}

Types BatchNormInputGrad::infer(const Types& inputs) const {
  require_norm_operands(inputs, 8);
  return {inputs[0]};
}

Types UpdateRunningMoments::infer(const Types& inputs) const {
  require_norm_operands(inputs, 4);
  return {};
}

Types TrackMoments::infer(const Types& inputs) const {
  require_inputs(inputs, 3);
  require_type(inputs[0], inputs[2].per_channel());
  require_type(inputs[1], inputs[0]);
  return {inputs[0], inputs[0]};
}

Value batch_norm(Value x, const BatchNormState& state, const BatchNorm& norm, double momentum) {
  const Values moments = norm.moments_of_input ? moments_of_batch(x, state, norm.share, momentum)
                                               : Values{state.running_mean, state.running_variance};
  return emit(norm, {x, moments[0], moments[1], state.weight, state.bias});
}

const RegisterExamples batch_norm_examples{
    {BatchNorm::name,
     [](Value x) {
       const Values moments = x.graph->add(BatchMoments{}, {x});
       const TensorType type = x.type().per_channel();
       return emit(BatchNorm{activations::silu},
                   {x, moments[0], moments[1], random_operand(x, type), random_operand(x, type)});
     }},
};

}  // namespace yoke
