#pragma once

#include <cstdint>
#include <vector>

#include "data/instances.h"
#include "graph/batch_shape.h"

namespace yoke {

/// Which examples make a batch, and at what size.
struct BatchRequest {
  /// There may be fewer than `shape.images`; the rest of the batch is then blank.
  std::vector<int> examples;
  BatchShape shape;
};

struct Batch {
  BatchShape shape{};
  /// RGB or stacks, as `shape` says, in NHWC.
  std::vector<uint8_t> pixels;
  /// For each image, in fractions of it.
  std::vector<Instances> labels;
};

}  // namespace yoke
