#include <cmath>

#include "graph/modules.h"
#include "ops/arithmetic/op.h"
#include "ops/detection/iou.h"
#include "ops/dfl_loss/op.h"
#include "ops/point_decode/op.h"
#include "ops/task_align/op.h"
#include "tasks/detect/task.h"
#include "tests/support/check_op.h"

namespace yoke {
namespace {

/// A head with two equal branches of random outputs, on two images whose boxes overlap.
struct TwoBranches {
  static constexpr int classes = 3, targets = 5;
  Graph graph;
  Forward forward;
  NamedTensors inputs;

  TwoBranches(DType dtype, int reg_max) {
    const std::array labels{
        Instances{.classes = {0, 1, 2},
                  .boxes = {{0, 0, 0.4, 0.5}, {0.1, 0.05, 0.45, 0.5}, {0.6, 0.5, 0.9, 0.9}}},
        Instances{.classes = {1, 1}, .boxes = {{0.2, 0.2, 0.6, 0.7}, {0.25, 0.2, 0.65, 0.75}}}};
    inputs = DetectionTask().encode_targets(labels, {real_of(dtype)});
    forward.grid = {2, 1, classes, 2};
    forward.reg_max = reg_max;
    const auto add_input = [&](const std::string& name, const Shape& shape) {
      const HostTensor values = random_tensor(shape, inputs.size()).cast(dtype);
      return graph.input(name, (inputs[name] = values).type());
    };
    for (int level = 0; level < 2; ++level) {
      const int side = 12 >> level;
      forward.grid.levels.at(level) = {side, side, 8 << level};
      const Value boxes = add_input(fmt::format("boxes{}", level), {2, side, side, int64_t{4} * reg_max});
      // Most distances are then positive.
      forward.box_outputs.push_back(boxes + 1.5);
      forward.outputs.push_back(add_input(fmt::format("logits{}", level), {2, side, side, classes}));
    }
    forward.one_to_one = HeadMaps(forward);
  }

  NamedTensors run(Device& device) {
    return run_guarded(make_plan(std::move(graph), device), device, inputs);
  }
};

TEST_CASE("one-to-one assignment keeps the best of each target's points") {
  for (Device* device : test_devices()) {
    for (const int reg_max : {1, 5, 16}) {
      TwoBranches head(DType::f32, reg_max);
      Graph& graph = head.graph;
      const AnchorGrid& grid = head.forward.grid;
      const Values operands = joined({{emit(DflDecode{grid, reg_max}, head.forward.box_outputs),
                                       graph.input("targets", head.inputs.at("targets").type()),
                                       graph.input("starts", head.inputs.at("starts").type())},
                                      head.forward.outputs});
      for (const bool keeps_best : {false, true}) {
        const Values outputs =
            graph.add(TaskAlign{.grid = grid, .top_k = 7, .keeps_best = keeps_best}, operands);
        for (size_t i = 0; i < outputs.size(); ++i)
          graph.output(fmt::format("{}{}", keeps_best ? "one" : "many", i), outputs[i]);
      }
      const NamedTensors results = head.run(*device);

      const Doubles owners = results.at("many0").to_doubles();
      const Doubles weights = results.at("many1").to_doubles();
      Doubles best_owners(owners.size(), -1);
      for (int target = 0; target < TwoBranches::targets; ++target) {
        const auto own_weight = [&](const double& owner) {
          return owner == target ? weights[&owner - owners.data()] : 0;
        };
        const auto best = std::ranges::max_element(owners, {}, own_weight);
        REQUIRE(own_weight(*best) > 0);
        best_owners[best - owners.begin()] = target;
      }
      CHECK(std::ranges::count(owners, -1) < std::ranges::count(best_owners, -1));
      CHECK(results.at("one0").to_doubles() == best_owners);
      double sum = 0;
      for (size_t point = 0; const double weight : results.at("one1").to_doubles()) {
        CHECK((weight > 0) == (best_owners[point++] >= 0));
        sum += weight;
      }
      CHECK(relative_error(results.at("one2").to_doubles(), {sum}) < 1e-5);
    }
  }
}

TEST_CASE("the one-to-many share of the loss falls from 0.8 to 0.1 over the epochs") {
  const auto sum_of = [](const HostTensor& terms) {
    const Doubles values = terms.to_doubles();
    return values.at(0) + values.at(1) + values.at(2);
  };
  for (Device* device : test_devices()) {
    for (const auto& [epoch, share] : {std::pair{0.0, 0.8}, {1.0, 0.625}, {4.0, 0.1}}) {
      TwoBranches head(DType::f32, 1);
      const Loss loss =
          family_head(ultralytics_dialect).add_loss(head.forward, {TwoBranches::targets}, {.epochs = 5});
      head.graph.output("total", loss.total);
      head.graph.output("one", loss.terms);
      head.graph.output("many", loss.assignment.at("one2many.terms"));
      head.inputs[epoch_input] = HostTensor({DType::f32, {1}}, std::array{epoch});
      const NamedTensors results = head.run(*device);
      const double many = sum_of(results.at("many"));
      const double one = sum_of(results.at("one"));
      REQUIRE(std::abs(one - many) > 0.1 * many);
      CHECK(relative_error(results.at("total").to_doubles(), {2 * (share * many + (1 - share) * one)}) <
            1e-5);
    }
  }
}

TEST_CASE("the loss of boxes, and its gradient, with any number of bins") {
  constexpr int height = 3;
  constexpr int width = 5;
  constexpr int points = height * width;
  const AnchorGrid grid{1, 1, 1, 1, {{{height, width, 8}}}};
  const Box<double> target{0.53, 0.46, 0.61, 0.77};
  const Box<double> in_cells{target.x * width, target.y * height, target.width * width,
                             target.height * height};
  // The first lies outside the target, as a point of a widened target can.
  const std::map<int, double> weights{{5, 0.75}, {7, 0.5}, {8, 0.25}};
  Doubles owner_column(points, -1);
  Doubles weight_column(points);
  for (const auto& [point, weight] : weights) {
    owner_column[point] = 0;
    weight_column[point] = weight;
  }
  const auto constant_of = [](const Shape& shape, const Doubles& values) {
    return TestInput{HostTensor({DType::f64, shape}, values), TestInput::Kind::constant};
  };
  const auto integers_of = [](const Doubles& values) {
    return TestInput{HostTensor({DType::i32, {std::ssize(values)}}, values), TestInput::Kind::exact};
  };

  for (const int reg_max : {1, 5}) {
    const auto reference = [&](const std::vector<Doubles>& in) {
      double total = 0;
      for (const double logit : in[1]) total += std::log1p(std::exp(logit));
      for (const auto& [point, weight] : weights) {
        const int row = point / width;
        const double x = point % width + 0.5;
        const double y = row + 0.5;
        const std::array wanted{x - in_cells.left(), y - in_cells.top(), in_cells.right() - x,
                                in_cells.bottom() - y};
        std::array<double, 4> sides{};
        for (int side = 0; side < 4; ++side) {
          const auto logits =
              std::span(in[0]).subspan(static_cast<size_t>(point * 4 + side) * reg_max, reg_max);
          if (reg_max == 1) {
            sides[side] = logits[0];
            total += weight * std::abs(sides[side] - wanted[side]) / (side % 2 == 0 ? width : height) / 4;
            continue;
          }
          double sum = 0;
          for (const double logit : logits) sum += std::exp(logit);
          for (int bin = 0; bin < reg_max; ++bin) {
            const double probability = std::exp(logits[bin]) / sum;
            const double nearness = 1 - std::abs(std::clamp(wanted[side], 0.0, reg_max - 1.01) - bin);
            sides[side] += bin * probability;
            total -= weight * std::max(nearness, 0.0) * std::log(probability) / 4;
          }
        }
        const Box<double> box{x + (sides[2] - sides[0]) / 2, y + (sides[3] - sides[1]) / 2,
                              sides[0] + sides[2], sides[1] + sides[3]};
        total += weight * (1 - DistanceIou::of(box, in_cells, {}) - in[1][point]);
      }
      return Doubles{total / 1.5};
    };
    const auto build = [&](const Values& in) {
      // Unlike CIoU, DIoU holds no factor constant, so finite differences agree with its gradient.
      const IouKind diou{2};
      const DflDetectionLoss loss{
          .grid = grid, .box = 1, .distribution = 1, .classes = 1, .overlap = diou, .reg_max = reg_max};
      const Value distances = emit(DflDecode{grid, reg_max}, {in[0]});
      return distances.graph->add(loss, {distances, in[2], in[3], in[4], in[5], in[6], in[0], in[1]})[0];
    };
    check_op({{activation({1, height, width, int64_t{4} * reg_max}), activation({1, height, width, 1}, 1),
               constant_of({1, target_columns}, {0, 0, target.x, target.y, target.width, target.height}),
               integers_of({0, 1}), integers_of(owner_column), constant_of({points}, weight_column),
               constant_of({1}, {1.5})},
              build,
              reference});
  }
}

TEST_CASE("CIoU takes the aspect of a box with a negative height from the ratio of its sides") {
  CHECK(aspect_angle(3.0, -2.0) == doctest::Approx(std::atan(-1.5)));
  CHECK(aspect_angle(-3.0, -2.0) == doctest::Approx(std::atan(1.5)));
}

}  // namespace
}  // namespace yoke
