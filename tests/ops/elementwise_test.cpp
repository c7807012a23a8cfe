// The ops for composing a loss: elementwise functions, indexing and constants.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/random.h"
#include "ops/elementwise/op.h"
#include "ops/indexing/op.h"
#include "ops/reduce/op.h"
#include "tests/support/check_op.h"

namespace yoke {
namespace {

using Columns = std::vector<Doubles>;

/// Values from 1 to 2 in magnitude, which no type rounds. None is a whole number, where `floor` jumps.
TestInput moderate(const Shape& shape, int seed, bool is_positive) {
  Random random(seed, "moderate");
  Doubles values(elements_of(shape));
  for (double& value : values)
    value = (129 + 2 * random.below(64)) / 128.0 * (is_positive || random.chance(0.5) ? 1 : -1);
  return {HostTensor({DType::f64, shape}, values), TestInput::Kind::activation};
}

void check_unary(const std::string& title, Value (*build)(Value), double (*plain)(double),
                 bool is_positive = false) {
  INFO(title);
  check_op({{moderate({3, 11}, 0, is_positive)},
            [&](const Values& v) { return build(v[0]); },
            [&](Columns in) {
              std::ranges::transform(in[0], in[0].begin(), plain);
              return in[0];
            }});
}

TEST_CASE("functions of one element") {
  check_unary("exp", exp, [](double x) { return std::exp(x); });
  check_unary(
      "log", log, [](double x) { return std::log(x); }, true);
  check_unary(
      "log1p", log1p, [](double x) { return std::log1p(x); }, true);
  check_unary(
      "sqrt", sqrt, [](double x) { return std::sqrt(x); }, true);
  check_unary("abs", abs, [](double x) { return std::abs(x); });
  check_unary("atan", atan, [](double x) { return std::atan(x); });
  check_unary("softplus", softplus, [](double x) { return std::log(1 + std::exp(x)); });
  check_unary(
      "floor and sign", [](Value x) { return x * (floor(x) + sign(x)); },
      [](double x) { return x * (std::floor(x) + (x > 0 ? 1 : -1)); });
  check_unary(
      "numbers on either side", [](Value x) { return (1 - upcast(x)) / 4 + 2 / (0.5 + 2 * -upcast(x)) - 3; },
      [](double x) { return (1 - x) / 4 + 2 / (0.5 - 2 * x) - 3; });
  check_unary(
      "powers with numbers", [](Value x) { return pow(upcast(x), 3) + pow(2, upcast(x)); },
      [](double x) { return x * x * x + std::exp2(x); });
  check_unary(
      "clamp", [](Value x) { return clamp(x, -1.5, 1.25); },
      [](double x) { return std::clamp(x, -1.5, 1.25); });
}

/// A column against a row, which both broadcast. They have no value in common.
void check_binary(const std::string& title, Value (*build)(Value, Value), double (*plain)(double, double)) {
  INFO(title);
  const TestInput row{HostTensor({DType::f64, {5}}, Doubles{-1.5, 0.25, 1.25, 1.5, 1.75}),
                      TestInput::Kind::activation};
  check_op({{moderate({4, 1}, 1, true), row},
            [&](const Values& v) { return build(upcast(v[0]), upcast(v[1])); },
            [&](const Columns& in) {
              Doubles result;
              for (const double a : in[0]) {
                for (const double b : in[1]) result.push_back(plain(a, b));
              }
              return result;
            }});
}

TEST_CASE("functions of several elements broadcast") {
  check_binary(
      "pow", [](Value a, Value b) { return pow(a, b); }, [](double a, double b) { return std::pow(a, b); });
  check_binary(
      "minimum and maximum", [](Value a, Value b) { return minimum(a, b) + 3 * maximum(a, b); },
      [](double a, double b) { return std::min(a, b) + 3 * std::max(a, b); });
  check_binary(
      "where", [](Value a, Value b) { return where(a > b, a * 2, b); },
      [](double a, double b) { return a > b ? a * 2 : b; });
  check_binary(
      "cross-entropy", [](Value a, Value b) { return binary_cross_entropy_with_logits(b, a - 1); },
      [](double a, double b) {
        const double p = 1 / (1 + std::exp(-b));
        return -(a - 1) * std::log(p) - (2 - a) * std::log(1 - p);
      });
}

/// Runs `build` on rows of float32, and expects its result and then its gradient by each input. An empty
/// gradient means that there is none.
void check_exactly(const std::string& title, const std::function<Value(const Values&)>& build,
                   const Columns& inputs, const Columns& expected) {
  for (Device* device : test_devices()) {
    Graph graph;
    Values values;
    NamedTensors tensors;
    for (const Doubles& input : inputs) {
      const std::string name = std::to_string(values.size());
      tensors[name] = HostTensor({DType::f32, {std::ssize(input)}}, input);
      values.push_back(graph.input(name, tensors[name].type()));
    }
    Values results{build(values)};
    std::ranges::copy(grad(results[0], values), std::back_inserter(results));
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i]) graph.output(fmt::format("result {}", i), results[i]);
    }
    const NamedTensors outputs = run_guarded(make_plan(std::move(graph), *device), *device, tensors);
    REQUIRE(expected.size() == results.size());
    for (size_t i = 0; i < expected.size(); ++i) {
      INFO(title, " on ", device->name(), ", result ", i);
      const Doubles actual = results[i] ? outputs.at(fmt::format("result {}", i)).to_doubles() : Doubles{};
      CHECK(std::ranges::equal(actual, expected[i], [](double a, double b) {
        if (!std::isfinite(b)) return a == b || (std::isnan(a) && std::isnan(b));
        return std::abs(a - b) <= 1e-6 * std::abs(b) + 1e-30;
      }));
    }
  }
}

// Finite differences cannot check these points. The expected values are those of PyTorch 2.16.
TEST_CASE("ties, zeros and branches that are not taken") {
  constexpr double inf = INFINITY;
  constexpr double nan = NAN;
  check_exactly("abs", [](const Values& v) { return abs(v[0]); }, {{-2, 0, 3}}, {{2, 0, 3}, {-1, 0, 1}});
  check_exactly("sqrt", [](const Values& v) { return sqrt(v[0]); }, {{0, 4, -1}},
                {{0, 2, nan}, {inf, 0.25, nan}});
  check_exactly("log", [](const Values& v) { return log(v[0]); }, {{0, 1}}, {{-inf, 0}, {inf, 1}});
  check_exactly("exp", [](const Values& v) { return exp(v[0]); }, {{-inf, 100}}, {{0, inf}, {0, inf}});
  check_exactly("maximum", [](const Values& v) { return maximum(v[0], v[1]); },
                {{1, 2, 3, nan, 0}, {2, 2, 2, 0, nan}},
                {{2, 2, 3, nan, nan}, {0, 0.5, 1, 1, 1}, {1, 0.5, 0, 1, 1}});
  check_exactly("minimum", [](const Values& v) { return minimum(v[0], 2); }, {{1, 2, 3}},
                {{1, 2, 2}, {1, 0.5, 0}});
  check_exactly("clamp by numbers", [](const Values& v) { return clamp(v[0], 0, 1); }, {{-1, 0, 0.5, 1, 2}},
                {{0, 0, 0.5, 1, 1}, {0, 0, 1, 0, 0}});
  check_exactly("clamp by tensors", [](const Values& v) { return clamp(v[0], v[1], v[2]); },
                {{-1, 0, 0.5, 1, 2}, Doubles(5, 0), Doubles(5, 1)},
                {{0, 0, 0.5, 1, 1}, {0, 0.5, 1, 0.5, 0}, {1, 0.5, 0, 0, 0}, {0, 0, 0, 0.5, 1}});
  check_exactly("pow", [](const Values& v) { return pow(v[0], v[1]); }, {{0, 0, 0, -2}, {0, 2, 0.5, 2}},
                {{1, 0, 0, 4}, {0, 0, inf, -4}, {0, 0, 0, nan}});
  check_exactly("pow by 0", [](const Values& v) { return pow(v[0], 0); }, {{0, 2}}, {{1, 1}, {0, 0}});
  check_exactly("where outside", [](const Values& v) { return where(v[0] > 0, log(v[0]), 7); }, {{-1, 0, 1}},
                {{7, 7, 0}, {0, nan, 1}});
  check_exactly("where inside", [](const Values& v) { return log(where(v[0] > 0, v[0], 1)); }, {{-1, 0, 1}},
                {{0, 0, 0}, {0, 0, 1}});
  check_exactly("cross-entropy", [](const Values& v) { return binary_cross_entropy_with_logits(v[0], 1); },
                {{-1000, 0, 1000}}, {{1000, std::log(2.0), 0}, {-1, -0.5, 0}});
  check_exactly("detach", [](const Values& v) { return v[0] * detach(v[0]); }, {{2, 3}}, {{4, 9}, {2, 3}});
  check_exactly("min", [](const Values& v) { return min(v[0], {0}); }, {{2, 1, 1}}, {{1}, {0, 1, 0}});
  check_exactly("argmax", [](const Values& v) { return argmax(v[0], 0); }, {{1, 3, -inf, 3}}, {{1}, {}});
  check_exactly("argmin", [](const Values& v) { return argmin(v[0], 0); }, {{1, 3, 0, 0}}, {{2}, {}});
  check_exactly("log_softmax", [](const Values& v) { return log_softmax(v[0], 0); }, {{1000, 0}},
                {{0, -1000}, {-1, 1}});
  check_exactly("comparisons",
                [](const Values& v) {
                  return (v[0] < 2) + 2 * (v[0] <= 2) + 4 * (v[0] > 2) + 8 * (v[0] >= 2) +
                         16 * equal(v[0], 2) + 32 * not_equal(v[0], 2);
                },
                {{1, 2, 3, nan}}, {{35, 26, 44, 32}, {}});
}

TEST_CASE("constants and positions") {
  check_exactly("one_hot", [](const Values& v) { return one_hot(v[0], 3); }, {{2, -1, 0}},
                {{0, 0, 1, 0, 0, 0, 1, 0, 0}, {}});
  check_exactly("whole quotients", [](const Values& v) { return floor(v[0] / 41); }, {{40, 41, 82}},
                {{0, 1, 2}, {}});
  // More values than one launch carries.
  Doubles table(600);
  std::iota(table.begin(), table.end(), 7);
  check_exactly(
      "constant and arange",
      [&](const Values& v) {
        Graph& graph = *v[0].graph;
        return v[0] * (constant(graph, {DType::f32, {600}}, table) - arange(graph, 600, DType::f32));
      },
      {{2}}, {Doubles(600, 14), {7 * 600}});

  const TestInput counts{HostTensor({DType::i32, {3}}, Doubles{-4, 0, 9}), TestInput::Kind::exact};
  check_op({{activation({3}), counts},
            [](const Values& v) { return v[0] * cast(v[1], v[0].type().dtype); },
            [](const Columns& in) {
              return Doubles{in[0][0] * in[1][0], 0, in[0][2] * in[1][2]};
            }});
}

TEST_CASE("sum, mean and log_softmax") {
  check_op({{activation({2, 3, 5})},
            [](const Values& v) { return sum(upcast(v[0])) + mean(upcast(v[0])); },
            [](const Columns& in) {
              return Doubles{std::accumulate(in[0].begin(), in[0].end(), 0.0) * 31 / 30};
            }});
  check_op({{activation({2, 9})},
            [](const Values& v) { return log_softmax(upcast(v[0]), 0); },
            [](const Columns& in) {
              Doubles result(18);
              for (int i = 0; i < 18; ++i)
                result[i] = in[0][i] - std::log(std::exp(in[0][i % 9]) + std::exp(in[0][i % 9 + 9]));
              return result;
            }});
}

/// Gathers along the middle axis. Some indices are out of range, and with many picks, most are repeated.
void check_gather(const Shape& from, const Shape& picks) {
  Random random(0, "indices");
  Doubles indices(elements_of(picks));
  for (double& index : indices) index = random.below(static_cast<int>(from[1]) + 2) - 1;
  const auto plain = [&](const Columns& in) {
    Doubles result;
    for (int64_t i = 0; i < from[0]; ++i) {
      for (int64_t j = 0; j < picks[1]; ++j) {
        for (int64_t k = 0; k < from[2]; ++k) {
          const auto index = static_cast<int64_t>(in[1][(i * picks[1] + j) * picks[2] + k % picks[2]]);
          result.push_back(index >= 0 && index < from[1] ? in[0][(i * from[1] + index) * from[2] + k] : 0);
        }
      }
    }
    return result;
  };
  check_op({{activation(from), {HostTensor({DType::f64, picks}, indices), TestInput::Kind::constant}},
            [](const Values& v) { return gather(v[0], 1, v[1]); },
            plain});
}

TEST_CASE("gather") {
  check_gather({2, 9, 3}, {2, 1, 3});
  check_gather({2, 9, 8}, {2, 4, 1});
  check_gather({2, 5, 3}, {2, 37, 3});
  check_gather({1, 1, 1}, {1, 300, 1});
}

TEST_CASE("the ops for composing refuse bad operands") {
  Graph graph;
  const Value x = graph.input("x", {DType::f32, {2, 3}});
  check_refused([&] { maximum(x, graph.input("short", {DType::f32, {2}})); }, {"cannot broadcast"});
  check_refused([&] { pow(x, graph.input("half", {DType::f16, {2, 3}})); }, {"f32[2x3]", "f16[2x3]"});
  check_refused([&] { exp(graph.input("whole", {DType::i32, {2}})); }, {"cast integers"});
  check_refused([&] { cast(x, DType::u8); }, {"cannot cast f32 to u8"});
  check_refused([&] { gather(x, 2, x); }, {"gather", "axis 2"});
  check_refused([&] { constant(graph, x.type(), {1, 2}); }, {"2 values", "f32[2x3]"});
}

}  // namespace
}  // namespace yoke
