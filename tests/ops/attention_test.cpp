#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/backends.h"
#include "ops/arithmetic/op.h"
#include "ops/attention/op.h"
#include "ops/layout/op.h"
#include "ops/matmul/op.h"
#include "ops/reduce/op.h"
#include "tests/support/check_op.h"

namespace yoke {
namespace {

Doubles plain_attention(const Doubles& x, const Shape& shape, const SelfAttention& op) {
  const int64_t length = shape[1] * shape[2] / op.areas;
  const int64_t width = shape[3] / op.heads;
  Doubles y;
  for (int64_t pixel = 0; pixel < shape[0] * shape[1] * shape[2]; ++pixel) {
    for (int head = 0; head < op.heads; ++head) {
      const double* query = &x[pixel * shape[3] + head * width];
      Doubles mixed(width - int64_t{2} * op.key_width);
      double total = 0;
      for (int64_t other = pixel / length * length; other < (pixel / length + 1) * length; ++other) {
        const double* key = &x[other * shape[3] + head * width + op.key_width];
        const double weight =
            std::exp(std::inner_product(query, query + op.key_width, key, 0.0) / std::sqrt(op.key_width));
        total += weight;
        for (size_t i = 0; i < mixed.size(); ++i) mixed[i] += weight * key[op.key_width + i];
      }
      for (const double sum : mixed) y.push_back(sum / total);
    }
  }
  return y;
}

TEST_CASE("self_attention") {
  const std::vector<std::pair<Shape, SelfAttention>> cases{
      {{2, 3, 4, 14}, {.heads = 2, .key_width = 2, .areas = 4}},
      {{1, 1, 1, 3}, {}},
      // More than one tile of queries.
      {{1, 5, 7, 24}, {.heads = 1, .key_width = 8}},
  };
  for (const auto& test : cases) {
    INFO(to_string(test.first));
    check_op(
        {{activation(test.first)},
         [&](const Values& v) { return emit(test.second, v); },
         [&](const std::vector<Doubles>& in) { return plain_attention(in[0], test.first, test.second); }});
  }
  check_rejects(SelfAttention{.areas = 4}, {{1, 3, 3, 6}}, "4 equal areas");
  check_rejects(SelfAttention{.heads = 2, .key_width = 2}, {{1, 3, 3, 8}}, "do not hold");
}

Value composed_attention(Value x, const SelfAttention& op) {
  const SelfAttention::Sizes sizes = op.sizes(x.type());
  const Value all = transpose(reshape(x, {sizes.runs, sizes.length, op.heads, -1}), {0, 2, 1, 3});
  const Value scores =
      matmul(slice(all, 3, 0, op.key_width), transpose(slice(all, 3, op.key_width, op.key_width)));
  const Value mixed =
      matmul(softmax(scores, 3, op.scale()), slice(all, 3, int64_t{2} * op.key_width, sizes.value_width));
  return reshape(transpose(mixed, {0, 2, 1, 3}), op.infer({x.type()})[0].shape);
}

TEST_CASE(
    "self_attention with wide heads and large scores equals its composition, on any number of threads") {
  const SelfAttention op{.heads = 2, .key_width = 64, .areas = 2};
  const Shape shape{1, 10, 15, 400};
  Doubles gains(elements_of(shape), 1);
  std::fill_n(gains.begin(), shape[2] * shape[3], 8);
  const NamedTensors inputs{{"gain", HostTensor({DType::f32, shape}, gains)},
                            {"x", random_tensor(shape, 1).cast(DType::f32)},
                            {"dy", random_tensor({1, 10, 15, 144}, 2).cast(DType::f32)}};
  const auto results = [&](Device& device, bool is_composed) {
    Graph graph;
    const Value x = graph.input("x", inputs.at("x").type());
    // Many scores of the first row pass 88, above which float32's exp overflows.
    const Value large = x * graph.input("gain", x.type());
    const Value y = is_composed ? composed_attention(large, op) : emit(op, {large});
    graph.output("y", y);
    graph.output("dx", grad(y, {x}, graph.input("dy", y.type()))[0]);
    return evaluate(std::move(graph), device, inputs);
  };
  const NamedTensors expected = results(cpu(), true);
  for (const std::string& target : cpu_targets()) {
    const NamedTensors alone = results(*open_cpu(1, target), false);
    const NamedTensors shared = results(*open_cpu(5, target), false);
    for (const char* name : {"y", "dx"}) {
      INFO(name, " on ", target);
      CHECK(relative_error(alone.at(name).to_doubles(), expected.at(name).to_doubles()) <
            tolerance_of(DType::f32));
      CHECK(alone.at(name).to_doubles() == shared.at(name).to_doubles());
    }
  }
}

}  // namespace
}  // namespace yoke
