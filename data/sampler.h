// Decides which images go into which batch, and at what size. It depends only on the seed and the epoch.
#pragma once

#include <set>
#include <vector>

#include "data/batch.h"
#include "data/dataset.h"
#include "data/framing.h"

namespace yoke {

struct Sampling {
  int batch_size = 16;
  int image_size = 640;
  /// Sides are multiples of this.
  int size_step = 32;
  /// The longer sides that batches are drawn from: just `image_size`, unless multi-scale.
  std::vector<int> sizes;
  /// Batch images of like proportions, with little padding, instead of making every sample square.
  bool rectangular = false;
  uint64_t seed = 0;
  /// If not zero, samples have these proportions instead of being square.
  int width = 0, height = 0;
  /// Whether four samples make one image of twice the sides. `batch_size` counts samples.
  bool quad = false;
};

/// The multiples of `step` from `smallest` to `largest`.
std::vector<int> sizes_between(double smallest, double largest, int step);

class Sampler {
 public:
  Sampler(const Split& examples, Sampling sampling);

  int batches_per_epoch() const { return static_cast<int>(batches_.size()); }
  /// With `quad`, a request names only the first slot of each image.
  std::vector<BatchRequest> epoch(int index) const;
  /// With `quad`: for the first slot of each image, all the slots of that image.
  std::vector<std::vector<int>> quads(int index) const;
  /// Every shape that any epoch can ask for.
  std::set<BatchShape> shapes() const;

 private:
  /// An epoch's batches with all their slots, even with `quad`.
  std::vector<BatchRequest> whole_batches(int index) const;
  BatchShape shape_at(const BatchRequest& batch, int size) const;

  Sampling sampling_;
  int count_;
  /// The batches at `image_size`, before shuffling.
  std::vector<BatchRequest> batches_;
};

/// The side of the input that validation puts an image's side in. It has at least half a step of padding in
/// all.
int padded_side(int side, int step);

/// The batches of a validation pass. Each image gets a shape from its own proportions, so that scores do not
/// depend on the batch size. Crops are all square.
std::vector<BatchRequest> validation_batches(const Split& examples, int batch_size, int image_size,
                                             int size_step, Framing framing = Framing::letterbox);

}  // namespace yoke
