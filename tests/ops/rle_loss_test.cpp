#include <cmath>
#include <numbers>

#include "ops/arithmetic/op.h"
#include "ops/elementwise/op.h"
#include "ops/flow/op.h"
#include "ops/keypoint_errors/op.h"
#include "ops/layout/op.h"
#include "ops/reduce/op.h"
#include "tests/support/check_op.h"

namespace yoke {
namespace {

using Kind = TestInput::Kind;
using Pair = std::array<double, 2>;

/// Small weights, so that no tanh saturates.
void add_flow_parameters(std::vector<TestInput>& inputs) {
  for (int i = 0; i < FlowShape::tensors; ++i) {
    const Shape shape = FlowShape::of_tensor(i);
    Doubles values = random_tensor(shape, i).to_doubles();
    for (double& value : values) value /= 16;
    inputs.push_back({HostTensor({DType::f64, shape}, values), Kind::parameter});
  }
}

Doubles run_network(std::span<const Doubles> tensors, Doubles x) {
  for (int layer = 0; layer < 3; ++layer) {
    Doubles y = tensors[2 * layer + 1];
    for (size_t out = 0; out < y.size(); ++out) {
      for (size_t in = 0; in < x.size(); ++in) y[out] += tensors[2 * layer][out * x.size() + in] * x[in];
      if (layer < 2) y[out] /= 1 + std::exp(-y[out]);
    }
    x = y;
  }
  return x;
}

double log_density(std::span<const Doubles> tensors, Pair z) {
  double result = -std::log(2 * std::numbers::pi);
  for (int i = FlowShape::couplings - 1; i >= 0; --i) {
    Doubles seen(z.begin(), z.end());
    seen[i % 2] = 0;
    const double s = std::tanh(run_network(tensors.subspan(12 * i), seen)[i % 2]);
    z[i % 2] = (z[i % 2] - run_network(tensors.subspan(12 * i + 6), seen)[i % 2]) * std::exp(-s);
    result -= s;
  }
  return result - (z[0] * z[0] + z[1] * z[1]) / 2;
}

TEST_CASE("flow_likelihood") {
  // Two tiles, of which the second is nearly empty. The density is only computed for points that have weight.
  constexpr int rows = 140;
  constexpr int count = 66;
  Doubles weights(rows);
  for (const int row : {0, 9, 63, 65, 66, 139}) weights[row] = 1 + row / 64.0;
  std::vector<TestInput> inputs{parameter({rows, 2}),
                                {HostTensor({DType::f64, {rows}}, weights), Kind::constant},
                                {HostTensor({DType::f64, {1}}, Doubles{count}), Kind::constant}};
  add_flow_parameters(inputs);
  const auto build = [](const Values& x) {
    const Value packed = emit(PackFlow{}, {x.begin() + 3, x.end()});
    return x[0].graph->add(FlowLikelihood{}, {x[0], x[1], x[2], packed})[FlowLikelihood::Out::sum];
  };
  const auto reference = [&](const std::vector<Doubles>& x) {
    double sum = 0;
    for (size_t row = 0; row < count; ++row) {
      if (weights[row] > 0)
        sum += weights[row] * log_density(std::span(x).subspan(3), {x[0][2 * row], x[0][2 * row + 1]});
    }
    return Doubles{sum};
  };
  check_op({inputs, build, reference});
}

/// Two images on two levels, which are more cells than one chunk. The second target has no visible keypoint,
/// and the third has one so far away that its error is clamped.
void check_keypoint_errors(int values, int padding) {
  constexpr int count = 3;
  const AnchorGrid grid{
      .images = 2, .anchors = 1, .classes = 1, .level_count = 2, .levels = {{{8, 16, 8}, {4, 8, 16}}}};
  const Doubles keypoints{0.25, 0.5, 0.125, 0.75, 0.25, 0,    0.5,  1,    0.25, 0,   0,  0,   0.5,   0.5,
                          0,    1,   1,     0,    0.5,  0.25, 0.25, 0.25, 0.75, 0.5, 64, 0.5, 0.0625};
  const Doubles keypoint_weights{1, 1.25, 1.5};
  Doubles assigned(grid.cells(), -1);
  for (const auto& [cell, target] : {std::pair{3, 0}, {40, 1}, {200, 2}, {255, 2}, {260, 0}, {319, 2}})
    assigned[cell] = target;
  const int channels = count * values + padding;
  const int sigma_channels = count * 2 + padding;
  // The rows that the labels above fill, and a weight for each of their errors.
  constexpr int filled = 13;
  const auto build = [&](const Values& x) {
    using Out = KeypointErrors::Out;
    Graph& graph = *x[0].graph;
    const Values out = graph.add(KeypointErrors{grid, values, 2}, x);
    const Value errors = slice(out[Out::errors], 0, 0, filled);
    const Value weights = reshape(detach(slice(out[Out::weights], 0, 0, filled)), {filled, 1});
    const Value positions = reshape(arange(graph, 2 * filled, errors.type().dtype), {filled, 2});
    return sum(square(errors) * weights * positions) / 4096 + out[Out::laplace] + detach(out[Out::count]);
  };
  const auto reference = [&](const std::vector<Doubles>& x) {
    double total = 0;
    int position = 0;
    for (int index = 0; index < grid.cells(); ++index) {
      const AnchorGrid::Cell cell = grid.locate(index);
      const AnchorGrid::Level& map = grid.levels.at(cell.level);
      for (int k = 0; k < count && assigned[index] >= 0; ++k) {
        const double* label = &keypoints[3 * (static_cast<int>(assigned[index]) * count + k)];
        for (int axis = 0; axis < 2 && label[2] > 0; ++axis) {
          const double raw = x[3 + cell.level][grid.pixel(cell) * channels + k * values + axis];
          const double sigma =
              1 / (1 + std::exp(-x[5 + cell.level][grid.pixel(cell) * sigma_channels + 2 * k + axis]));
          const double apart = axis == 0 ? raw + cell.x + 0.5 - label[0] * map.width
                                         : raw + cell.y + 0.5 - label[1] * map.height;
          const double error = std::clamp(apart / (sigma + 1e-9), -100.0, 100.0);
          total += keypoint_weights[k] * (std::log(2 * sigma * sigma) + std::abs(error)) + 0.5 +
                   keypoint_weights[k] * error * error * position++ / 4096;
        }
      }
    }
    REQUIRE(position == 2 * filled);
    return Doubles{total};
  };
  check_op({{{HostTensor({DType::i32, {grid.cells()}}, assigned), Kind::exact},
             {HostTensor({DType::f64, {3, count, 3}}, keypoints), Kind::constant},
             {HostTensor({DType::f64, {count}}, keypoint_weights), Kind::constant},
             activation({2, 8, 16, channels}, 1),
             activation({2, 4, 8, channels}, 2),
             activation({2, 8, 16, sigma_channels}, 3),
             activation({2, 4, 8, sigma_channels}, 4)},
            build,
            reference});
}

TEST_CASE("keypoint_errors, with and without visibilities") {
  check_keypoint_errors(3, 0);
  check_keypoint_errors(2, 2);
}

}  // namespace
}  // namespace yoke
