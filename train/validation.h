#pragma once

#include "data/images.h"
#include "data/loader.h"
#include "tasks/detect/review.h"
#include "train/step/runner.h"

namespace yoke {

class ProcessGroup;

struct ValidationResult : EvalResult {
  LossParts loss{};
};

/// What NMS leaves of an image's candidates, in the example's own pixels.
struct ImageDetections {
  /// With the settings of scoring, and with `review_settings`.
  std::vector<Detection> scored, confident;

  ImageDetections() = default;
  /// `shape` is that of the input where `render_plain` put the example.
  ImageDetections(const Candidates& candidates, const NmsSettings& nms, const ImageStore& images, int example,
                  const BatchShape& shape);
};

/// Scores a model on a split. Ranks take a run of the images each, and the scores do not depend on their
/// number.
class Validator {
 public:
  Validator(const Model& model, const Split& examples, int image_size, int batch_size,
            const BatchSharding& sharding = {});

  /// What a runner must have been planned for.
  Workload::Pass pass() const;
  /// What `run` holds on the host, beside the loader's own memory.
  size_t memory_needed(int workers) const;
  ImageStore& images() { return images_; }
  /// Only rank 0's result is whole.
  ValidationResult run(Runner& runner, Loader& loader, ProcessGroup* group = nullptr) const;

 private:
  int classes_;
  NmsSettings nms_;
  ImageStore images_;
  std::vector<BatchRequest> batches_;
};

}  // namespace yoke
