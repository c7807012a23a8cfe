// What `yoke check` tells about a dataset.
#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "data/dataset.h"

namespace yoke {

struct ClassCount {
  int64_t boxes = 0, images = 0;
};
std::vector<ClassCount> count_classes(const Split& examples, int classes);

/// A width and a height in pixels.
using BoxSize = std::array<float, 2>;
/// With each image's longer side scaled to `side`.
std::vector<BoxSize> box_sizes(const Split& examples, int side);

constexpr std::array size_percentiles{5, 25, 50, 75, 95};
/// Those percentiles of the square root of the area; zeros if there are no boxes.
std::array<float, size_percentiles.size()> size_spread(std::span<const BoxSize> sizes);

/// A warning for each image of `validation` whose file has the same bytes as one of `training`.
std::vector<std::string> find_leaks(const Split& training, const Split& validation);

}  // namespace yoke
