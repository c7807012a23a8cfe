#pragma once

#include "data/images.h"
#include "data/loader.h"
#include "train/score/review.h"
#include "train/step/runner.h"

namespace yoke {

class Group;

struct ValidationResult : Findings {
  LossParts loss{};
};

/// Moves detections from an input of `shape`, where `render_plain` put the example, to the example's own
/// pixels.
std::vector<Detection> in_own_pixels(std::vector<Detection> detections, const ImageStore& images, int example,
                                     const BatchShape& shape);

/// Scores a model on a split. Ranks take a run of the images each, and the scores do not depend on their
/// number.
class Validator {
 public:
  Validator(const Model& model, const Split& examples, int image_size, int batch_size,
            const Division& division = {});

  /// What a runner must have been planned for.
  Workload::Pass pass() const;
  ImageStore& images() { return images_; }
  /// Only rank 0's result is whole.
  ValidationResult run(Runner& runner, Loader& loader, Group* group = nullptr) const;

 private:
  int classes_;
  NmsSettings nms_;
  ImageStore images_;
  std::vector<BatchRequest> batches_;
};

}  // namespace yoke
