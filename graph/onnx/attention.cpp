#include "graph/onnx/attention.h"

#include "ops/attention/op.h"

namespace yoke::onnx {

// In the file the channels come before the pixels, so each head's queries are a [channel, pixel] matrix as
// they lie. The shapes leave the batch and the pixels open.
Name self_attention(const Emission& e) {
  Writer& out = e.out;
  const auto& op = e.node.op.as<SelfAttention>();
  const SelfAttention::Sizes sizes = op.sizes(e.node.input_types[0]);
  const auto swap_channels_and_areas = [&](const Name& x, int64_t first, int64_t second) {
    return op.areas == 1 ? x
                         : out.transpose(out.reshape(x, {0, op.heads, first, second, -1}), {0, 1, 3, 2, 4});
  };
  const Name all = out.reshape(swap_channels_and_areas(e.x(), sizes.head_width, op.areas),
                               {0, int64_t{op.heads} * op.areas, sizes.head_width, -1});
  const Name queries = out.add("Mul", {out.slice(all, 2, 0, op.key_width), out.scalar(op.scale())});
  const Name keys = out.slice(all, 2, op.key_width, op.key_width);
  const Name values = out.slice(all, 2, int64_t{2} * op.key_width, sizes.value_width);
  const Shape swapped{0, 1, 3, 2};
  const Name weights =
      out.add("Softmax", {out.add("MatMul", {out.transpose(queries, swapped), keys})}, {{"axis", -1}});
  const Name mixed = out.transpose(out.add("MatMul", {weights, out.transpose(values, swapped)}), swapped);
  const Name sides = out.slice(out.add("Shape", {e.x()}), 0, 2, 2);
  return out.add("Reshape", {swap_channels_and_areas(mixed, op.areas, sizes.value_width),
                             out.concat({out.integers({0, op.heads * sizes.value_width}), sides}, 0)});
}

}  // namespace yoke::onnx
