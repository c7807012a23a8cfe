#include "ops/windows/op.h"

#include "engine/autograd.h"
#include "ops/examples.h"

namespace yoke {

PixelGrid Windows::grid(const TensorType& map) const {
  return {static_cast<int>(ceil_div(map.shape[1], size)), static_cast<int>(ceil_div(map.shape[2], size))};
}

Types SplitWindows::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  require_feature_map(inputs[0]);
  require(windows.shift >= 0 && windows.shift < windows.size, "bad window: size {}, shift {}", windows.size,
          windows.shift);
  const Shape& map = inputs[0].shape;
  const PixelGrid grid = windows.grid(inputs[0]);
  return {{inputs[0].dtype, {map[0] * grid.height * grid.width, windows.size, windows.size, map[3]}}};
}

void SplitWindows::gradient(Backward& b) const {
  b.add(0, emit(MergeWindows{windows}, {b.output_grad(), b.input(0)}));
}

Types MergeWindows::infer(const Types& inputs) const {
  require_inputs(inputs, 2);
  const TensorType map = inputs[1].with_channels(inputs[0].channels());
  require_type(inputs[0], SplitWindows{windows}.infer({map})[0]);
  return {map};
}

void MergeWindows::gradient(Backward& b) const {
  b.add(0, emit(SplitWindows{windows}, {b.output_grad()}));
}

Types AddWindowBias::infer(const Types& inputs) const {
  require_inputs(inputs, 3);
  const TensorType tiles = SplitWindows{windows}.infer({inputs[2]})[0];
  const int64_t heads = inputs[1].channels();
  require_type(inputs[0], {tiles.dtype, {tiles.shape[0], heads, windows.tokens(), windows.tokens()}});
  require_type(inputs[1], {real_of(tiles.dtype), {windows.offsets(), heads}});
  return {inputs[0]};
}

void AddWindowBias::gradient(Backward& b) const {
  if (b.wants(1)) b.add(1, emit(WindowBiasGrad{*this}, {b.output_grad()}));
  b.add(0, b.output_grad());
}

Types WindowBiasGrad::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  require_feature_map(inputs[0]);
  return {{real_of(inputs[0].dtype), {bias.windows.offsets(), inputs[0].shape[1]}}};
}

const RegisterExamples window_examples{
    {SplitWindows::name,
     [](Value x) {
       return emit(SplitWindows{{5, 2}}, {x});
     }},
    {MergeWindows::name,
     [](Value x) {
       const Windows windows{5, 2};
       return emit(MergeWindows{windows}, {random_operand(x, SplitWindows{windows}.infer({x.type()})[0]), x});
     }},
    {AddWindowBias::name,
     [](Value x) {
       const Windows windows{4, 2};
       const TensorType tiles = SplitWindows{windows}.infer({x.type()})[0];
       const Value scores = random_operand(x, {tiles.dtype, {tiles.shape[0], 2, 16, 16}});
       const Value table = random_operand(x, {real_of(tiles.dtype), {windows.offsets(), 2}});
       return emit(AddWindowBias{windows, 0.125}, {scores, table, x});
     }},
};

}  // namespace yoke
