#pragma once

#include "data/batch.h"

namespace yoke {

/// Noise with `boxes` random labels in each image. Their sizes and proportions are distributed as COCO's.
Batch random_batch(const BatchShape& shape, int classes, int boxes, uint64_t seed);

}  // namespace yoke
