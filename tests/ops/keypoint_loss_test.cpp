#include <cmath>

#include "ops/elementwise/op.h"
#include "ops/keypoint_loss/op.h"
#include "tests/support/check_op.h"

namespace yoke {
namespace {

/// Two images on two levels. The heads have `padding` unused channels, and the second target has no visible
/// keypoint.
void check_keypoint_loss(int values, int padding) {
  constexpr int count = 3;
  const AnchorGrid grid{
      .images = 2, .anchors = 1, .classes = 1, .level_count = 2, .levels = {{{2, 4, 8}, {1, 2, 16}}}};
  const Doubles targets{0, 0, 0.5, 0.5, 0.75, 1, 0, 0, 0.25, 0.5, 0.5, 0.5, 1, 0, 0.5, 0.5, 1, 0.75};
  const Doubles keypoints{0.25, 0.5, 0.125, 0.75, 0.25, 0,    0.5,  1,    0.25, 0,   0, 0,   0.5,   0.5,
                          0,    1,   1,     0,    0.5,  0.25, 0.25, 0.25, 0.75, 0.5, 1, 0.5, 0.0625};
  const Doubles assigned{0, -1, 1, -1, -1, 0, -1, -1, -1, 2, -1, -1, -1, -1, -1, 2, -1, 0, 2, -1};
  const int channels = count * values + padding;
  const auto build = [&](const Values& x) {
    const Values sums = x[0].graph->add(KeypointLoss{grid, values}, x);
    return sums[KeypointLoss::Out::location] * 3 + sums[KeypointLoss::Out::visibility] +
           detach(sums[KeypointLoss::Out::matches]) * 0.125;
  };
  const auto reference = [&](const std::vector<Doubles>& x) {
    double total = 0;
    for (int index = 0; index < grid.cells(); ++index) {
      const auto target = static_cast<int>(assigned[index]);
      if (target < 0) continue;
      const AnchorGrid::Cell cell = grid.locate(index);
      const AnchorGrid::Level& map = grid.levels.at(cell.level);
      const double area = targets[6 * target + 4] * map.width * targets[6 * target + 5] * map.height + 1e-9;
      double distance = 0;
      double visible = 0;
      for (int k = 0; k < count; ++k) {
        const double* raw = &x[3 + cell.level][grid.pixel(cell) * channels + k * values];
        const double* label = &keypoints[3 * (target * count + k)];
        const double apart = std::hypot(2 * raw[0] + cell.x - label[0] * map.width,
                                        2 * raw[1] + cell.y - label[1] * map.height);
        distance += 1 - std::exp(-apart * apart * label[2] / area);
        visible += label[2] > 0 ? 1 : 0;
        if (values < 3) continue;
        const double probability = 1 / (1 + std::exp(-raw[2]));
        total -= std::log(label[2] > 0 ? probability : 1 - probability) / count;
      }
      total += 3 * distance / (visible + 1e-9) + 0.125;
    }
    return Doubles{total};
  };
  using Kind = TestInput::Kind;
  check_op({{{HostTensor({DType::f64, {3, target_columns}}, targets), Kind::constant},
             {HostTensor({DType::i32, {grid.cells()}}, assigned), Kind::exact},
             {HostTensor({DType::f64, {3, count, 3}}, keypoints), Kind::constant},
             activation({2, 2, 4, channels}, 1),
             activation({2, 1, 2, channels}, 2)},
            build,
            reference});
}

TEST_CASE("the keypoint loss, with and without visibilities") {
  check_keypoint_loss(3, 0);
  check_keypoint_loss(3, 7);
  check_keypoint_loss(2, 2);
}

}  // namespace
}  // namespace yoke
