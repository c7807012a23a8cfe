#include "ops/concat/op.h"

#include "engine/autograd.h"
#include "ops/constant/op.h"
#include "ops/examples.h"

namespace yoke {

Types Concat::infer(const Types& inputs) const {
  require(!inputs.empty() && !inputs[0].shape.empty(), "expected at least one tensor with channels");
  int64_t channels = 0;
  for (const TensorType& input : inputs) {
    if (input != inputs[0].with_channels(input.channels())) {
      refuse("cannot join {} and {}, which differ in more than their channels", inputs[0].str(), input.str());
    }
    channels += input.channels();
  }
  return {inputs[0].with_channels(channels)};
}

void Concat::gradient(Backward& b) const {
  // All slices are taken before any is added to, so that the sums can overwrite them.
  Values slices;
  int64_t first = 0;
  for (size_t i = 0; i < b.input_count(); ++i) {
    slices.push_back(emit(Slice{first, b.input(i).channels()}, {b.output_grad()}));
    first += b.input(i).channels();
  }
  for (size_t i = 0; i < slices.size(); ++i) b.add(i, slices[i]);
}

Types Slice::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  require(!inputs[0].shape.empty() && first >= 0 && count > 0 && first + count <= inputs[0].channels(),
          "cannot take {} of {} channels from channel {} on", count, inputs[0].channels(), first);
  return {inputs[0].with_channels(count)};
}

void Slice::gradient(Backward& b) const {
  const Value x = b.input(0);
  Values pieces;
  const auto pad = [&](int64_t channels) {
    if (channels > 0) pieces.push_back(full(*x.graph, x.type().with_channels(channels), 0));
  };
  pad(first);
  pieces.push_back(b.output_grad());
  pad(x.channels() - first - count);
  b.add(0, concat(pieces));
}

const RegisterExamples concat_examples{
    {Concat::name,
     [](Value x) {
       return concat({x, random_operand(x, x.type())});
     }},
    {Slice::name,
     [](Value x) {
       return emit(Slice{4, 8}, {x});
     }},
};

}  // namespace yoke
