// Writes a formula as ONNX nodes, by running it on names in place of numbers.
//
//   const Traced x(&out, name);
//   const Name result = (x * x + Traced(1)).name;
#pragma once

#include <algorithm>

#include "graph/onnx/writer.h"

namespace yoke::onnx {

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

inline Traced select(const Traced& mask, const Traced& a, const Traced& b) {
  return Traced::apply("Where", {mask, a, b});
}
inline Traced abs(const Traced& x) {
  return Traced::apply("Abs", {x});
}
inline Traced sqrt(const Traced& x) {
  return Traced::apply("Sqrt", {x});
}
inline Traced exp(const Traced& x) {
  return Traced::apply("Exp", {x});
}
inline Traced log1p(const Traced& x) {
  return Traced::apply("Log", {x + Traced(1)});
}

}  // namespace yoke::onnx
