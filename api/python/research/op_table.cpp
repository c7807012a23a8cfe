#include "api/python/research/op_table.h"

#include <algorithm>

#include "graph/arguments.h"
#include "ops/activation/op.h"
#include "ops/avg_pool/op.h"
#include "ops/concat/op.h"
#include "ops/depthwise/op.h"
#include "ops/indexing/op.h"
#include "ops/layout/op.h"
#include "ops/matmul/op.h"
#include "ops/max_pool/op.h"
#include "ops/reduce/op.h"
#include "ops/upsample/op.h"

namespace yoke::python {
namespace {

constexpr int64_t max_op_setting = 1 << 30;
constexpr double max_value_elements = 1e11;

struct OpCall {
  const std::vector<Operand>& operands;
  const Shape& settings;

  Operand operator[](size_t index) const { return operands.at(index); }
  Value x(size_t index = 0) const {
    require(static_cast<bool>(operands.at(index).tensor), "operand {} must be a graph value, not a number",
            index + 1);
    return operands[index].tensor;
  }
  int setting(size_t index) const { return static_cast<int>(settings.at(index)); }
  /// A kernel's size, a stride or the like.
  int extent(size_t index, int lowest = 1) const {
    require(setting(index) >= lowest && setting(index) <= 4096, "expected a number from {} to 4096, not {}",
            lowest, setting(index));
    return setting(index);
  }
  std::vector<int> axes() const { return {settings.begin(), settings.end()}; }
};

/// Picks the overload by which operand is a number, so that Python's graph is the one that C++ builds.
template <class Operator>
Value arithmetic_op(const OpCall& c) {
  if (c[0].number) return Operator()(*c[0].number, c.x(1));
  return c[1].number ? Operator()(c.x(0), *c[1].number) : Operator()(c.x(0), c.x(1));
}

Value concat_op(const OpCall& c) {
  Values pieces;
  for (size_t i = 0; i < c.operands.size(); ++i) pieces.push_back(c.x(i));
  return concat(pieces);
}

Value pad_op(const OpCall& c) {
  const auto middle = c.settings.begin() + std::ssize(c.settings) / 2;
  return emit(Pad{{c.settings.begin(), middle}, {middle, c.settings.end()}}, {c.x()});
}

Value conv_op(const OpCall& c) {
  require(c.x(0).type().shape.size() == 4 && c.x(1).type().shape.size() == 4,
          "conv2d: expected a map and a filter of four axes each, not {} and {}", c.x(0).type().str(),
          c.x(1).type().str());
  return convolve(c.x(0), c.x(1), {c.extent(0), c.extent(1, 0), c.extent(2), c.extent(3)});
}

const std::map<std::string_view, Value (*)(const OpCall&)> python_ops{
    {"abs", [](const OpCall& c) { return abs(c.x()); }},
    {"add", arithmetic_op<std::plus<>>},
    {"arange_like", [](const OpCall& c) { return arange_like(c.x(), c.setting(0)); }},
    {"argmax", [](const OpCall& c) { return argmax(c.x(), c.setting(0)); }},
    {"argmin", [](const OpCall& c) { return argmin(c.x(), c.setting(0)); }},
    {"atan", [](const OpCall& c) { return atan(c.x()); }},
    {"avg_pool",
     [](const OpCall& c) {
       return avg_pool(c.x(), {c.extent(0), c.extent(1), c.extent(2, 0)});
     }},
    {"bce_with_logits", [](const OpCall& c) { return binary_cross_entropy_with_logits(c.x(), c[1]); }},
    {"broadcast", [](const OpCall& c) { return broadcast(c.x(), c.settings); }},
    {"clamp_max", [](const OpCall& c) { return clamp_max(c.x(), c[1]); }},
    {"clamp_min", [](const OpCall& c) { return clamp_min(c.x(), c[1]); }},
    {"concat", concat_op},
    {"conv2d", conv_op},
    {"detach", [](const OpCall& c) { return detach(c.x()); }},
    {"divide", arithmetic_op<std::divides<>>},
    {"equal", [](const OpCall& c) { return equal(c[0], c[1]); }},
    {"exp", [](const OpCall& c) { return exp(c.x()); }},
    {"floor", [](const OpCall& c) { return floor(c.x()); }},
    {"gather", [](const OpCall& c) { return gather(c.x(0), c.setting(0), c.x(1)); }},
    {"less", [](const OpCall& c) { return c[0] < c[1]; }},
    {"less_equal", [](const OpCall& c) { return c[0] <= c[1]; }},
    {"log", [](const OpCall& c) { return log(c.x()); }},
    {"log1p", [](const OpCall& c) { return log1p(c.x()); }},
    {"log_softmax", [](const OpCall& c) { return log_softmax(c.x(), c.setting(0)); }},
    {"matmul", [](const OpCall& c) { return matmul(c.x(0), c.x(1)); }},
    {"max", [](const OpCall& c) { return max(c.x(), c.axes()); }},
    {"max_pool",
     [](const OpCall& c) {
       return max_pool(c.x(), {c.extent(0), c.extent(1), c.extent(2, 0)});
     }},
    {"maximum", [](const OpCall& c) { return maximum(c[0], c[1]); }},
    {"mean", [](const OpCall& c) { return mean(c.x(), c.axes()); }},
    {"mean_all", [](const OpCall& c) { return mean(c.x()); }},
    {"min", [](const OpCall& c) { return min(c.x(), c.axes()); }},
    {"minimum", [](const OpCall& c) { return minimum(c[0], c[1]); }},
    {"multiply", arithmetic_op<std::multiplies<>>},
    {"negate", [](const OpCall& c) { return -c.x(); }},
    {"not_equal", [](const OpCall& c) { return not_equal(c[0], c[1]); }},
    {"one_hot", [](const OpCall& c) { return one_hot(c.x(), c.setting(0)); }},
    {"pad", pad_op},
    {"pow", [](const OpCall& c) { return pow(c[0], c[1]); }},
    {"reshape", [](const OpCall& c) { return reshape(c.x(), c.settings); }},
    {"sign", [](const OpCall& c) { return sign(c.x()); }},
    {"slice", [](const OpCall& c) { return slice(c.x(), c.setting(0), c.setting(1), c.setting(2)); }},
    {"softmax", [](const OpCall& c) { return softmax(c.x(), c.setting(0)); }},
    {"softplus", [](const OpCall& c) { return softplus(c.x()); }},
    {"sqrt", [](const OpCall& c) { return sqrt(c.x()); }},
    {"square", [](const OpCall& c) { return square(c.x()); }},
    {"subtract", arithmetic_op<std::minus<>>},
    {"sum", [](const OpCall& c) { return sum(c.x(), c.axes()); }},
    {"sum_all", [](const OpCall& c) { return sum(c.x()); }},
    {"transpose", [](const OpCall& c) { return transpose(c.x(), c.axes()); }},
    {"upsample", [](const OpCall& c) { return emit(Upsample{c.extent(0)}, {c.x()}); }},
    {"where", [](const OpCall& c) { return where(c.x(), c[1], c[2]); }},
};

}  // namespace

void require_usable_shape(const Shape& shape) {
  double elements = 1;
  for (const int64_t side : shape)
    elements *= side >= 1 && side <= max_op_setting ? static_cast<double>(side) : 0;
  require(!shape.empty() && std::ssize(shape) <= Window::max_rank && elements >= 1 &&
              elements <= max_value_elements,
          "a value has 1 to {} axes, none of them empty, and at most {} elements, unlike [{}]",
          Window::max_rank, max_value_elements, to_string(shape));
}

Value apply_op(const std::string& name, const std::vector<Operand>& operands, const Shape& settings) {
  for (const int64_t setting : settings)
    require(setting >= -1 && setting <= max_op_setting, "{}: {} is out of range", name, setting);
  const OpCall call{operands, settings};
  const auto found = python_ops.find(name);
  // Any other name is an activation, as a model file writes it.
  const Value result =
      found != python_ops.end() ? found->second(call) : activate(call.x(), parse_activation(name));
  require_usable_shape(result.type().shape);
  return result;
}

}  // namespace yoke::python
