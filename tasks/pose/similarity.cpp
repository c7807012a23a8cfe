#include "tasks/pose/similarity.h"

#include <algorithm>
#include <limits>

namespace yoke {

bool has_visible_keypoint(std::span<const Keypoint> labelled) {
  return std::ranges::any_of(labelled, [](const Keypoint& point) { return point.visibility > 0; });
}

double keypoint_similarity(std::span<const Keypoint> predicted, std::span<const Keypoint> labelled,
                           const BoundingBox& box, double area, std::span<const double> sigmas) {
  // Beyond this, the exponential no longer changes a sum that could reach a threshold.
  constexpr double negligible_exponent = 40;
  const bool is_labelled = has_visible_keypoint(labelled);
  const auto outside = [](double at, double low, double high) {
    return std::max({0.0, 2 * low - high - at, at - (2 * high - low)});
  };
  double sum = 0;
  int count = 0;
  for (size_t k = 0; k < predicted.size(); ++k) {
    if (is_labelled && !(labelled[k].visibility > 0)) continue;
    const double x = predicted[k].x;
    const double y = predicted[k].y;
    const double dx = is_labelled ? x - labelled[k].x : outside(x, box.left, box.right);
    const double dy = is_labelled ? y - labelled[k].y : outside(y, box.top, box.bottom);
    const double exponent =
        (dx * dx + dy * dy) / (8 * sigmas[k] * sigmas[k] * (area + std::numeric_limits<double>::epsilon()));
    if (exponent < negligible_exponent) sum += std::exp(-exponent);
    ++count;
  }
  return sum / std::max(count, 1);
}

}  // namespace yoke
