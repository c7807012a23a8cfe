// The ONNX forms of the ops that normalise or scale a map, and of those on groups of its channels.

#include "graph/onnx/emitters.h"
#include "ops/channel_groups/op.h"
#include "ops/modulate/op.h"
#include "ops/normalize/op.h"

namespace yoke::onnx {
namespace {

Name mean_over(const Emission& e, const Name& x, const Shape& axes) {
  return e.options.opset >= 18 ? e.out.add("ReduceMean", {x, e.out.integers(axes)})
                               : e.out.add("ReduceMean", {x}, {{"axes", axes}});
}

struct Centred {
  Name mean, distance, variance;
};

/// In float32, since the squares can overflow float16.
Centred centred(const Emission& e, const Shape& axes) {
  const Name x = e.out.real() == DType::f32 ? e.x() : e.out.cast(e.x(), DType::f32);
  const Name mean = mean_over(e, x, axes);
  const Name distance = e.out.add("Sub", {x, mean});
  return {mean, distance, mean_over(e, e.out.add("Mul", {distance, distance}), axes)};
}

Name as_real(Writer& out, const Name& x) {
  return out.real() == DType::f32 ? x : out.cast(x, out.real());
}

Name single_precision(Writer& out, double value) {
  return out.constant(HostTensor({DType::f32, {}}, std::vector{value}));
}

Name write_layer_norm(const Emission& e) {
  Writer& out = e.out;
  const Centred x = centred(e, {1});
  const Name epsilon = single_precision(out, e.node.op.as<LayerNorm>().epsilon);
  const Name standard =
      out.add("Div", {x.distance, out.add("Sqrt", {out.add("Add", {x.variance, epsilon})})});
  const Name scaled = out.add("Mul", {as_real(out, standard), out.reshape(e.x(1), {-1, 1, 1})});
  return out.add("Add", {scaled, out.reshape(e.x(2), {-1, 1, 1})});
}

Name write_pixel_moments(const Emission& e) {
  Writer& out = e.out;
  Centred x = centred(e, {2, 3});
  if (e.node.op.as<PixelMoments>().is_unbiased) {
    const Name sides = out.cast(out.add("Shape", {e.x()}), DType::f32);
    const Name pixels = out.add("Mul", {out.slice(sides, 0, 2, 1), out.slice(sides, 0, 3, 1)});
    const Name one = single_precision(out, 1);
    const Name divisor = out.add("Max", {out.add("Sub", {pixels, one}), one});
    x.variance = out.add("Mul", {x.variance, out.add("Div", {pixels, divisor})});
  }
  return as_real(out, out.concat({x.mean, x.variance}, 1));
}

Name write_modulate(const Emission& e) {
  const Name scaled = e.out.add("Mul", {e.x(), e.x(1)});
  return e.node.inputs.size() == 3 ? e.out.add("Add", {scaled, e.x(2)}) : scaled;
}

/// [image, group, channel of the group, pixel]
Name in_groups(const Emission& e, int64_t groups) {
  return e.out.reshape(e.x(), {0, groups, e.node.input_types[0].channels() / groups, -1});
}

Name ungrouped(const Emission& e, const Name& grouped) {
  return e.out.add("Reshape", {grouped, e.out.add("Shape", {e.x()})});
}

Name write_group_sum(const Emission& e) {
  const int64_t groups = e.node.op.as<GroupSum>().groups;
  const int64_t size = e.node.input_types[0].channels() / groups;
  // The product with a column of `size` values both turns the mean into the sum and repeats it.
  const Name column = e.out.reals({size, 1}, std::vector(size, static_cast<double>(size)));
  return ungrouped(e, e.out.add("Mul", {mean_over(e, in_groups(e, groups), {2}), column}));
}

Name write_shuffle(const Emission& e) {
  return ungrouped(e, e.out.transpose(in_groups(e, e.node.op.as<ShuffleChannels>().groups), {0, 2, 1, 3}));
}

}  // namespace

Emitters normalization_emitters() {
  return {{GroupSum::name, write_group_sum},
          {LayerNorm::name, write_layer_norm},
          {Modulate::name, write_modulate},
          {PixelMoments::name, write_pixel_moments},
          {ShuffleChannels::name, write_shuffle}};
}

}  // namespace yoke::onnx
