#pragma once

#include "data/batch.h"

namespace yoke {

struct ModelFile;

/// Gives a batch that has only boxes whatever else the model's task needs, such as keypoints. It is for work
/// without a dataset: `bench`, `gradcheck` and the self-check.
Batch with_random_labels(Batch batch, const ModelFile& model);

}  // namespace yoke
