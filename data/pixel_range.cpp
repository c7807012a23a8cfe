#include "data/pixel_range.h"

#include <algorithm>

#include "engine/io/log.h"

namespace yoke {

std::optional<PixelRange> find_pixel_range(const Split& examples) {
  std::vector<int> lows;
  std::vector<int> highs;
  for (const Example& example : examples) {
    if (!example.facts.is_deep) continue;
    lows.push_back(example.facts.values[0]);
    highs.push_back(example.facts.values[1]);
  }
  if (lows.empty()) return std::nullopt;
  std::ranges::sort(lows);
  std::ranges::sort(highs, std::greater<>());
  // The one frame in a hundred that has the sun in it must not flatten all the others.
  const size_t outliers = lows.size() / 100;
  const int span = highs[outliers] - lows[outliers];
  if (span <= 0 || span >= 1 << 15) return std::nullopt;
  return PixelRange{lows[outliers], highs[outliers]};
}

void use_pixel_range(const std::optional<PixelRange>& range, Split& examples) {
  for (Example& example : examples) example.pixel_range = range;
}

void say_pixel_range(const std::optional<PixelRange>& range) {
  if (range)
    say("In 16-bit images, the values from {} to {} are scaled to eight bits.", range->at(0), range->at(1));
}

}  // namespace yoke
