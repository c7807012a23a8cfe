// An activation is written by running its `value` on names in place of numbers, unless ONNX has an op for it.

#include <numbers>

#include "graph/onnx/emitters.h"
#include "graph/onnx/traced.h"
#include "ops/activation/functions.h"

namespace yoke::onnx {
namespace {

template <class Function>
Name formula(Writer& out, const Name& x, Function function) {
  return function.value(Traced(&out, x)).name;
}

Name formula(Writer& out, const Name& x, Sigmoid /*function*/) {
  return out.add("Sigmoid", {x});
}

Name formula(Writer& out, const Name& x, Silu /*function*/) {
  return out.add("Mul", {x, out.add("Sigmoid", {x})});
}

Name formula(Writer& out, const Name& x, LeakyRelu function) {
  if (function.argument == 0) return out.add("Relu", {x});
  return out.add("LeakyRelu", {x}, {{"alpha", static_cast<float>(function.argument)}});
}

Name formula(Writer& out, const Name& x, Mish /*function*/) {
  return out.add("Mul", {x, out.add("Tanh", {out.add("Softplus", {x})})});
}

Name formula(Writer& out, const Name& x, Relu6 /*function*/) {
  return out.add("Clip", {x, out.scalar(0), out.scalar(6)});
}

Name formula(Writer& out, const Name& x, Hardswish /*function*/) {
  return out.add("Mul", {x, out.add("HardSigmoid", {x}, {{"alpha", 1.0F / 6}, {"beta", 0.5F}})});
}

Name formula(Writer& out, const Name& x, Gelu /*function*/) {
  const Name erf = out.add("Erf", {out.add("Div", {x, out.scalar(std::numbers::sqrt2)})});
  return out.add("Mul", {out.add("Mul", {x, out.add("Add", {erf, out.scalar(1)})}), out.scalar(0.5)});
}

}  // namespace

Name activated(Writer& out, const Name& x, const Activation& activation) {
  Name result;
  with_function(activation, [&](auto function) { result = formula(out, x, function); });
  return result;
}

}  // namespace yoke::onnx
