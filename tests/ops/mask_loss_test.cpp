#include <cmath>

#include "engine/random.h"
#include "ops/mask_loss/op.h"
#include "ops/pixels/op.h"
#include "ops/resize/op.h"
#include "tests/support/check_op.h"

namespace yoke {
namespace {

/// Two images, of which the first has no target, with two levels and random masks and matches.
struct MaskProblem {
  static constexpr int height = 19, width = 37;
  /// A box inside, one over the border, one across two bands, and one between two pixels.
  static constexpr std::array<std::array<double, 4>, 4> boxes{
      {{0.3, 0.4, 0.25, 0.5}, {0.9, 0.1, 0.4, 0.3}, {0.5, 0.52, 0.9, 0.9}, {0.5, 0.5, 0.01, 0.2}}};
  AnchorGrid grid{
      .images = 2, .anchors = 1, .classes = 1, .level_count = 2, .levels = {{{5, 7, 8}, {2, 3, 16}}}};
  int channels;
  bool is_separate;
  std::vector<int> assigned_gt, marks;

  MaskProblem(int prototypes, bool separate, double matched) : channels(prototypes), is_separate(separate) {
    Random random(0, "masks");
    for (int cell = 0; cell < grid.cells(); ++cell)
      assigned_gt.push_back(
          grid.locate(cell).image == 1 && random.chance(matched) ? random.below(boxes.size()) : -1);
    for (int pixel = 0; pixel < height * width; ++pixel) marks.push_back(random.below(boxes.size() + 1));
  }

  /// Separate masks overlap.
  bool is_set(int target, int pixel) const {
    return marks[pixel] == target + 1 || (is_separate && pixel % 3 == 0);
  }

  HostTensor masks() const {
    HostTensor tensor({DType::i32, is_separate ? Shape{4, height, 2} : Shape{2, height, width}});
    const std::span<int> values = tensor.as<int>();
    for (int pixel = 0; pixel < height * width; ++pixel) {
      if (!is_separate) values[height * width + pixel] = marks[pixel];
      for (int target = 0; is_separate && target < 4; ++target) {
        const int x = pixel % width;
        values[(target * height + pixel / width) * 2 + x / 32] |= static_cast<int>(is_set(target, pixel))
                                                                  << x % 32;
      }
    }
    return tensor;
  }

  double loss(const Doubles& prototypes, const std::array<Doubles, 2>& heads, int head_channels) const {
    double sum = 0;
    for (int index = 0; index < grid.cells(); ++index) {
      if (assigned_gt[index] < 0) continue;
      const AnchorGrid::Cell cell = grid.locate(index);
      const auto [x, y, across, down] = boxes.at(assigned_gt[index]);
      for (int pixel = 0; pixel < height * width; ++pixel) {
        const int row = pixel / width;
        if (std::abs(1.0 * (pixel % width) / width - x) > across / 2 ||
            std::abs(1.0 * row / height - y) > down / 2)
          continue;
        double logit = 0;
        for (int k = 0; k < channels; ++k)
          logit += heads.at(cell.level)[grid.pixel(cell) * head_channels + k] *
                   prototypes[(height * width + pixel) * channels + k];
        sum += std::log1p(std::exp(is_set(assigned_gt[index], pixel) ? -logit : logit)) /
               (across * width * down * height);
      }
    }
    return sum;
  }

  void check(int head_channels) const {
    Doubles targets;
    for (const auto& box : boxes) targets.insert(targets.end(), {1, 0, box[0], box[1], box[2], box[3]});
    const auto exact = [](HostTensor tensor) { return TestInput{std::move(tensor), TestInput::Kind::exact}; };
    check_op(
        {{exact(HostTensor({DType::i32, {grid.cells()}}, Doubles(assigned_gt.begin(), assigned_gt.end()))),
          {HostTensor({DType::f64, {4, target_columns}}, targets), TestInput::Kind::constant},
          exact(HostTensor({DType::i32, {3}}, Doubles{0, 0, 4})),
          exact(masks()),
          activation({2, height, width, channels}),
          activation({2, 5, 7, head_channels}),
          activation({2, 2, 3, head_channels})},
         [&](const Values& v) {
           return v[0].graph->add(MaskLoss{grid, is_separate, 10}, v)[MaskLoss::Out::sum];
         },
         [&](const std::vector<Doubles>& in) {
           return Doubles{loss(in[4], {in[5], in[6]}, head_channels)};
         }});
  }
};

TEST_CASE("mask_loss") {
  MaskProblem(32, false, 0.2).check(32);
  // More prototypes than a block holds, and heads with unused channels.
  MaskProblem(35, true, 0.15).check(40);
  MaskProblem(3, false, 0).check(3);
}

TEST_CASE("resize_bilinear") {
  const Shape from{2, 4, 6, 8};
  for (const auto& [height, width] : {std::pair{16, 12}, {2, 1}, {5, 4}}) {
    const auto resize = [&, rows = height, columns = width](const std::vector<Doubles>& in) {
      // Each source pixel has a triangle of weights around it.
      const auto weight = [](int64_t source, int64_t sources, int64_t index, int count) {
        const double at = (static_cast<double>(index) + 0.5) * static_cast<double>(sources) / count - 0.5;
        return std::max(0.0, 1 - std::abs(std::clamp(at, 0.0, static_cast<double>(sources - 1)) -
                                          static_cast<double>(source)));
      };
      Doubles out(size_t{16} * rows * columns);
      for (int64_t i = 0; i < std::ssize(out); ++i) {
        const int64_t pixel = i / 8;
        for (int64_t source = 0; source < 24; ++source) {
          out[i] += in[0][(pixel / columns / rows * 24 + source) * 8 + i % 8] *
                    weight(source / 6, 4, pixel / columns % rows, rows) *
                    weight(source % 6, 6, pixel % columns, columns);
        }
      }
      return out;
    };
    check_op({{activation(from)},
              [op = ResizeBilinear{height, width}](const Values& v) { return emit(op, v); },
              resize});
  }
}

TEST_CASE("space_to_depth unfolds by rows") {
  check_op({{activation({2, 3, 5, 32})},
            [](const Values& v) { return emit(SpaceToDepth{.unfold = true, .by_rows = true}, v); },
            [](const std::vector<Doubles>& in) {
              Doubles out(in[0].size());
              for (size_t i = 0; i < out.size(); ++i) {
                const size_t x = i / 8 % 10;
                const size_t line = i / 80;
                out[i] = in[0][(line / 2 * 5 + x / 2) * 32 + (line % 2 * 2 + x % 2) * 8 + i % 8];
              }
              return out;
            }});
}

}  // namespace
}  // namespace yoke
