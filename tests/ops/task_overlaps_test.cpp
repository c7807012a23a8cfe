// YOLO26's assigners for keypoints and masks, on scenes that are small enough to work out by hand. The parity
// program compares them with upstream's on whole models.
#include <cmath>

#include "ops/keypoint_align/op.h"
#include "ops/mask_align/op.h"
#include "tests/support/check_op.h"

namespace yoke {
namespace {

using Kind = TestInput::Kind;

/// One image of 128 pixels, with 16 x 16 points and then 4 x 4.
const AnchorGrid two_levels{
    .images = 1, .anchors = 1, .classes = 1, .level_count = 2, .levels = {{{16, 16, 8}, {4, 4, 32}}}};

TestInput filled(const Shape& shape, double value, Kind kind = Kind::activation) {
  return {HostTensor({DType::f64, shape}, Doubles(elements_of(shape), value)), kind};
}

/// TaskAlign's inputs for one target. Every point predicts that target's box, with the same score.
std::vector<TestInput> scene_with(const Box<double>& box) {
  Doubles distances;
  for (int index = 0; index < two_levels.cells(); ++index) {
    const AnchorGrid::Cell cell = two_levels.locate(index);
    const double stride = two_levels.levels.at(cell.level).stride;
    distances.insert(distances.end(),
                     {cell.x + 0.5 - box.left() / stride, cell.y + 0.5 - box.top() / stride,
                      box.right() / stride - cell.x - 0.5, box.bottom() / stride - cell.y - 0.5});
  }
  const Doubles target{0, 0, box.x / 128, box.y / 128, box.width / 128, box.height / 128};
  return {{HostTensor({DType::f64, {two_levels.cells(), 4}}, distances), Kind::constant},
          {HostTensor({DType::f64, {1, target_columns}}, target), Kind::constant},
          {HostTensor({DType::i32, {2}}, Doubles{0, 1}), Kind::exact},
          filled({1, 16, 16, 1}, 0),
          filled({1, 4, 4, 1}, 0)};
}

void check_only_match(const Op& op, const std::vector<TestInput>& inputs, const AnchorGrid::Cell& cell,
                      double overlap) {
  Doubles weights(two_levels.cells());
  const double alignment = std::sqrt(0.5) * std::pow(overlap, 6);
  weights[two_levels.index(cell)] = overlap * alignment / (alignment + 1e-9);
  check_op({inputs, [&](const Values& x) { return x[0].graph->add(op, x)[TaskAlign::Out::weights]; },
            [&](const std::vector<Doubles>& /*x*/) { return weights; }, false});
}

const TaskAlign best_point{.grid = two_levels, .min_side_level = 0, .keeps_best = true};

TEST_CASE("keypoint_align takes the best OKS on the levels that suit a target") {
  // Each point predicts its own centre. The keypoint lies `shift` pixels from the second level's point at
  // (48, 48), towards the first level's at (52, 44). Each target gets the farther of the two.
  const auto check = [](const Box<double>& box, double shift, const AnchorGrid::Cell& cell) {
    std::vector<TestInput> inputs = scene_with(box);
    inputs.push_back(
        {HostTensor({DType::f64, {1, 1, 3}}, Doubles{(48 + shift) / 128, (48 - shift) / 128, 16}),
         Kind::constant});
    inputs.insert(inputs.end(), {filled({1, 16, 16, 2}, 0), filled({1, 4, 4, 2}, 0)});
    check_only_match(KeypointAlign{best_point, 2, 0.5}, inputs, cell,
                     std::exp(-18 * 16 / (0.5 * box.width * box.height)));
  };
  // Too small for the second level, and then too large for the first.
  check({48, 48, 60, 60}, 1, {0, 0, 5, 6, 0});
  check({56, 56, 100, 100}, 3, {1, 0, 1, 1, 0});
  // Also too large for the first level, but it lies between two rows of the second.
  check({64, 32, 640, 30}, 1, {0, 0, 5, 6, 0});
}

TEST_CASE("mask_align averages the IoU of boxes and masks") {
  // The box covers 8 x 8 pixels of the prototypes, and the target's mask is their left half. The first
  // prototype is positive everywhere, and the second in the 3 columns at the box's left.
  Doubles masks;
  Doubles prototypes;
  for (int pixel = 0; pixel < 32 * 32; ++pixel) {
    const int x = pixel % 32;
    masks.push_back(x >= 8 && x < 12 && pixel / 32 >= 8 && pixel / 32 < 16 ? 1 : 0);
    prototypes.insert(prototypes.end(), {1, x < 11 ? 1.0 : -1.0});
  }
  // Only one point predicts the second prototype. The others predict nothing.
  Doubles coefficients(size_t{2} * 16 * 16);
  const AnchorGrid::Cell best{0, 0, 6, 5, 0};
  coefficients[2 * two_levels.index(best) + 1] = 1;
  for (const bool covers_box : {false, true}) {
    coefficients[size_t{2} * two_levels.index(best)] = covers_box ? 2 : 0;
    std::vector<TestInput> inputs = scene_with({48, 48, 32, 32});
    inputs.insert(inputs.end(), {{HostTensor({DType::i32, {1, 32, 32}}, masks), Kind::exact},
                                 {HostTensor({DType::i32, {1}}, Doubles{32}), Kind::exact},
                                 {HostTensor({DType::f64, {1, 32, 32, 2}}, prototypes), Kind::activation},
                                 {HostTensor({DType::f64, {1, 16, 16, 2}}, coefficients), Kind::activation},
                                 filled({1, 4, 4, 2}, 0)});
    const double box_iou = 1024 / (1024 + best_point.epsilons.general);
    check_only_match(MaskAlign{best_point, {32, 32}}, inputs, best,
                     (box_iou + (covers_box ? 0.5 : 0.75)) / 2);
  }
}

}  // namespace
}  // namespace yoke
