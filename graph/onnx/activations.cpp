// An activation is written by running its `value` on names in place of numbers, unless ONNX has an op for it.

#include "graph/onnx/emitters.h"
#include "ops/activation/functions.h"

namespace yoke::onnx {
namespace {

/// A tensor that has been written, or a number that is written when it meets one.
struct Traced {
  Writer* out = nullptr;
  Name name;
  double number = 0;

  explicit Traced(double constant) : number(constant) {}
  Traced(Writer* writer, Name written) : out(writer), name(std::move(written)) {}

  static Traced apply(const char* op, const std::vector<Traced>& operands) {
    const auto tensor = std::ranges::find_if(operands, [](const Traced& one) { return one.out != nullptr; });
    require(tensor != operands.end(),
            "an activation must combine its constants as numbers, as in V(1.0 / 6)");
    Names names;
    for (const Traced& one : operands)
      names.push_back(one.out != nullptr ? one.name : tensor->out->scalar(one.number));
    return {tensor->out, tensor->out->add(op, names)};
  }

  Traced operator+(const Traced& b) const { return apply("Add", {*this, b}); }
  Traced operator-(const Traced& b) const { return apply("Sub", {*this, b}); }
  Traced operator*(const Traced& b) const { return apply("Mul", {*this, b}); }
  Traced operator/(const Traced& b) const { return apply("Div", {*this, b}); }
  Traced operator-() const { return apply("Neg", {*this}); }
  Traced operator>(const Traced& b) const { return apply("Greater", {*this, b}); }
  Traced operator==(const Traced& b) const { return apply("Equal", {*this, b}); }
};

[[maybe_unused]] Traced select(const Traced& mask, const Traced& a, const Traced& b) {
  return Traced::apply("Where", {mask, a, b});
}
[[maybe_unused]] Traced abs(const Traced& x) {
  return Traced::apply("Abs", {x});
}
[[maybe_unused]] Traced sqrt(const Traced& x) {
  return Traced::apply("Sqrt", {x});
}
[[maybe_unused]] Traced exp(const Traced& x) {
  return Traced::apply("Exp", {x});
}
[[maybe_unused]] Traced log1p(const Traced& x) {
  return Traced::apply("Log", {x + Traced(1)});
}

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

}  // namespace

Name activated(Writer& out, const Name& x, const Activation& activation) {
  Name result;
  with_function(activation, [&](auto function) { result = formula(out, x, function); });
  return result;
}

}  // namespace yoke::onnx
