#include <cmath>

#include "ops/mask_areas/op.h"
#include "ops/semantic_loss/op.h"
#include "tests/support/check_op.h"

namespace yoke {
namespace {

using Kind = TestInput::Kind;

void check_semantic_loss(int classes, int channels) {
  constexpr int images = 2;
  constexpr int pixels = 3 * 9;
  // The second image has only background.
  Doubles class_map(size_t{images} * pixels, -1);
  for (int pixel = 0; pixel < pixels; ++pixel) class_map[pixel] = pixel * 5 % (classes + 1) - 1;
  const auto build = [&](const Values& x) {
    return x[0].graph->add(SemanticLoss{classes}, x)[SemanticLoss::Out::loss];
  };
  const auto reference = [&](const std::vector<Doubles>& x) {
    double total = 0;
    for (int map = 0; map < images * classes; ++map) {
      double shared = 0;
      double both = 0;
      for (int pixel = map / classes * pixels; pixel < (map / classes + 1) * pixels; ++pixel) {
        const double probability = 1 / (1 + std::exp(-x[0][pixel * channels + map % classes]));
        const bool is_set = class_map[pixel] == map % classes;
        total -= std::log(is_set ? probability : 1 - probability) / pixels;
        shared += is_set ? probability : 0;
        both += probability + (is_set ? 1 : 0);
      }
      total += 1 - (2 * shared + 1) / (both + 1);
    }
    return Doubles{total / (2 * images * classes)};
  };
  check_op({{activation({images, 3, 9, channels}),
             {HostTensor({DType::f64, {images, 3, 9, 1}}, class_map), Kind::constant}},
            build,
            reference});
}

TEST_CASE("semantic_loss") {
  check_semantic_loss(3, 3);
  check_semantic_loss(19, 24);
}

TEST_CASE("class maps and areas of stacked and of separate masks") {
  // The second image has two targets. Class 7 fills the columns from 4 on, and class 2 lies within it, in the
  // last 8 columns of the lower half. There is room for a third target.
  const HostTensor targets({DType::f64, {3, 6}},
                           Doubles{1, 7, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0});
  const auto mark_at = [](int y, int x) { return x >= 32 && y >= 2 ? 2 : (x >= 4 ? 1 : 0); };
  Doubles stacked(size_t{2} * 4 * 40);
  for (int pixel = 0; pixel < 4 * 40; ++pixel) stacked[4 * 40 + pixel] = mark_at(pixel / 40, pixel % 40);
  const Doubles separate{-16, 255, -16, 255, -16, 255, -16, 255, 0, 0, 0, 0,
                         0,   255, 0,   255, 1,   1,   1,   1,   1, 1, 1, 1};
  Doubles classes(20, -1);
  for (int pixel = 0; pixel < 20; ++pixel)
    classes.push_back(std::array{-1, 7, 2}.at(mark_at(pixel / 10 * 2, pixel % 10 * 4)));

  for (const bool is_separate : {false, true}) {
    const MaskLayout layout{4, 40, is_separate};
    const std::vector<TestInput> inputs{
        {targets, Kind::constant},
        {HostTensor({DType::i32, {3}}, Doubles{0, 0, 2}), Kind::exact},
        {HostTensor(layout.type(2, 3), is_separate ? separate : stacked), Kind::exact}};
    const auto class_map = [&](Values x) {
      if (is_separate) x.push_back(emit(MaskAreas{layout, {4, 40}}, x));
      return emit(ClassMap{layout, {2, 10}}, x);
    };
    check_op({inputs, class_map, [&](const std::vector<Doubles>& /*x*/) { return classes; }, false});
    const auto doubled_areas = [&](const Values& x) { return emit(MaskAreas{layout, {8, 80}}, x); };
    const Doubles areas{4.0 * (4 * 36 - (is_separate ? 0 : 16)), 4 * 16, 0};
    check_op(
        {inputs, doubled_areas, [&](const std::vector<Doubles>& /*x*/) { return Doubles(areas); }, false});
  }
}

}  // namespace
}  // namespace yoke
