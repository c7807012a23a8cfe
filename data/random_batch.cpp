#include "data/random_batch.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/random.h"

namespace yoke {
namespace {

/// The square root of a box's area, over the image's longer side, at every 5th percentile of coco128. The few
/// boxes that fill an image matter, since the work of label assignment grows with the area.
constexpr std::array coco_sides{0.003, 0.016, 0.020, 0.026, 0.032, 0.036, 0.041, 0.049, 0.058, 0.071, 0.087,
                                0.104, 0.125, 0.147, 0.181, 0.206, 0.253, 0.319, 0.426, 0.592, 0.935};
/// The logarithm of width over height, when uniform within this, has COCO's standard deviation of 0.76.
constexpr double widest_log_aspect = 1.32;

Label random_label(Random& random, int classes) {
  const int band = random.below(coco_sides.size() - 1);
  const double side = random.uniform(coco_sides.at(band), coco_sides.at(band + 1));
  const double stretch = std::exp(random.uniform(-widest_log_aspect, widest_log_aspect) / 2);
  const auto width = static_cast<float>(std::min(side * stretch, 1.0));
  const auto height = static_cast<float>(std::min(side / stretch, 1.0));
  const auto centre = [&](float size) { return static_cast<float>(random.uniform(size / 2, 1 - size / 2)); };
  return {random.below(classes), centre(width), centre(height), width, height};
}

}  // namespace

Batch random_batch(const BatchShape& shape, int classes, int boxes, uint64_t seed) {
  Random random(seed, "random batch");
  Batch batch{shape, std::vector<uint8_t>(shape.bytes()), {}};
  for (uint8_t& byte : batch.pixels) byte = static_cast<uint8_t>(random.bits());
  for (int image = 0; image < shape.images; ++image) {
    std::vector<Label> labels(boxes);
    for (Label& label : labels) label = random_label(random, classes);
    batch.labels.push_back(Instances::of(labels));
  }
  return batch;
}

}  // namespace yoke
