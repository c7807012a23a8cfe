#include <algorithm>
#include <cmath>

#include "ops/dropout/op.h"
#include "tests/support/check_op.h"

namespace yoke {
namespace {

/// What the op makes of ones, on the CPU in float64.
Doubles dropout_gains(const Dropout& op, const Shape& shape, const Doubles& keys) {
  Graph graph;
  const TensorType type{DType::f64, shape};
  const TensorType key_type{DType::f64, {shape[0]}};
  graph.output("y", emit(op, {graph.input("x", type), graph.input("keys", key_type)}));
  const NamedTensors inputs{{"x", HostTensor(type, Doubles(type.elements(), 1))},
                            {"keys", HostTensor(key_type, keys)}};
  return evaluate(std::move(graph), cpu(), inputs).at("y").to_doubles();
}

TEST_CASE("dropout drops the same elements on every back end, and in its gradient") {
  const Dropout op{0.5, 7};
  const Shape shape{2, 3, 3, 8};
  const Doubles keys{5, Dropout::key_limit - 1};
  const Doubles gains = dropout_gains(op, shape, keys);
  check_op({{activation(shape), {HostTensor({DType::f64, {2}}, keys), TestInput::Kind::constant}},
            [&](const Values& inputs) { return emit(op, inputs); },
            [&](const std::vector<Doubles>& inputs) {
              Doubles y = inputs[0];
              for (size_t i = 0; i < y.size(); ++i) y[i] *= gains[i];
              return y;
            }});
}

TEST_CASE("dropout keeps the mean, and its masks follow only the key and the layer") {
  constexpr int64_t count = 10000;
  const Doubles gains = dropout_gains({0.2, 1}, {3, count}, {1, 2, 1});
  const Doubles other_layer = dropout_gains({0.2, 2}, {1, count}, {1});
  // Each bound is five standard deviations.
  const auto dropped = std::count(gains.begin(), gains.begin() + count, 0.0);
  CHECK(std::abs(dropped - count / 5) < 200);
  CHECK(std::count(gains.begin(), gains.begin() + count, 1.25) == count - dropped);
  CHECK(std::equal(gains.begin(), gains.begin() + count, gains.begin() + 2 * count));
  for (const double* other : {&gains[count], other_layer.data(), &gains[1], &gains[4096]}) {
    int both = 0;
    for (int64_t i = 0; i < count; ++i) both += gains[i] == 0 && other[i] == 0 ? 1 : 0;
    CHECK(std::abs(both - count / 25) < 100);
  }
}

}  // namespace
}  // namespace yoke
