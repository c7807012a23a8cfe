#pragma once

#include <cstdint>
#include <vector>

#include "data/read/labels.h"
#include "engine/batch_shape.h"

namespace yoke {

/// Which examples make a batch, and at what size.
struct BatchRequest {
  /// There may be fewer than `shape.images`; the rest of the batch is then blank.
  std::vector<int> examples;
  BatchShape shape;
};

struct Batch {
  BatchShape shape{};
  /// RGB, in NHWC.
  std::vector<uint8_t> pixels;
  /// For each image.
  std::vector<std::vector<Label>> labels;
};

}  // namespace yoke
