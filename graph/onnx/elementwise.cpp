// The ONNX forms of the ops in ops/elementwise/.

#include "graph/onnx/emitters.h"
#include "ops/elementwise/op.h"

namespace yoke::onnx {
namespace {

Name write_elementwise(const Emission& e) {
  using Function = Elementwise::Function;
  constexpr int64_t onnx_bool = 9;
  const auto& op = e.node.op.as<Elementwise>();
  Names operands;
  size_t next_input = 0;
  for (const auto& number : op.numbers)
    operands.push_back(number ? e.out.scalar(*number) : e.x(next_input++));
  const auto call = [&](const char* onnx_op) { return e.out.add(onnx_op, operands); };
  // ONNX compares to booleans, and yoke's masks are numbers.
  const auto mask = [&](const Name& booleans) { return e.out.cast(booleans, e.out.real()); };

  switch (op.function) {
    case Function::exp:
      return call("Exp");
    case Function::log:
      return call("Log");
    case Function::log1p:
      return e.out.add("Log", {e.out.add("Add", {operands[0], e.out.scalar(1)})});
    case Function::sqrt:
      return call("Sqrt");
    case Function::abs:
      return call("Abs");
    case Function::atan:
      return call("Atan");
    case Function::floor:
      return call("Floor");
    case Function::sign:
      return call("Sign");
    case Function::softplus:
      return call("Softplus");
    case Function::divide:
      return call("Div");
    case Function::pow:
      return call("Pow");
    case Function::minimum:
      return call("Min");
    case Function::maximum:
      return call("Max");
    case Function::less:
      return mask(call("Less"));
    case Function::less_equal:
      return mask(call("LessOrEqual"));
    case Function::equal:
      return mask(call("Equal"));
    case Function::not_equal:
      return mask(e.out.add("Not", {call("Equal")}));
    case Function::where:
      break;
  }
  operands[0] = e.out.add("Cast", {operands[0]}, {{"to", onnx_bool}});
  return call("Where");
}

/// A file has one floating-point type, and no gradients.
Name write_identity(const Emission& e) {
  return e.out.add("Identity", {e.x()});
}

}  // namespace

Emitters elementwise_emitters() {
  return {
      {Elementwise::name, write_elementwise}, {Cast::name, write_identity}, {Detach::name, write_identity}};
}

}  // namespace yoke::onnx
