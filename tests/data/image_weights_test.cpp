#include "data/image_weights.h"

#include "tests/support/testing.h"

namespace yoke {
namespace {

TEST_CASE("image weights favour rare and badly learned classes") {
  Split examples(4000);
  for (int index = 0; index < 3999; ++index)
    examples[index].labels = {{index < 100 ? 1 : 0, 0.5F, 0.5F, 0.1F, 0.1F}};
  const auto rare_share = [&](const Doubles& aps) {
    const std::vector<int> draws = draw_by_image_weights(examples, aps, 0, 0);
    CHECK(std::ranges::count(draws, 3999) == 0);
    return static_cast<double>(std::ranges::count_if(draws, [](int draw) { return draw < 100; })) / 4000;
  };
  CHECK(std::abs(rare_share({}) - 0.5) < 0.03);
  CHECK(std::abs(rare_share({0.5, 0}) - 0.8) < 0.03);
  CHECK(std::abs(rare_share({1, 1}) - 0.5) < 0.03);
}

}  // namespace
}  // namespace yoke
