#pragma once

#include <map>

#include "data/images.h"
#include "data/loader.h"
#include "train/metrics.h"
#include "train/runner.h"

namespace yoke {

class Group;

struct ValidationResult {
  Metrics metrics;
  LossParts loss{};
  /// The detections, in their images' own pixels, of a few examples spread over the split.
  std::map<int, std::vector<Detection>> samples;
};

/// In the image's own pixels.
std::vector<Truth> truths_of(const Example& example);

/// Scores a model on a split. Ranks take a run of the images each, and the scores do not depend on their
/// number.
class Validator {
 public:
  Validator(const Model& model, const Split& examples, int image_size, int batch_size, NmsSettings nms = {},
            const Division& division = {});

  /// What a runner must have been planned for.
  Workload::Pass pass() const;
  ImageStore& images() { return images_; }
  /// Only rank 0's result is whole.
  ValidationResult run(Runner& runner, Loader& loader, Group* group = nullptr) const;

 private:
  std::vector<Detection> detect(const Example& example, const BatchShape& shape,
                                const HostTensor& candidates) const;

  int classes_;
  NmsSettings nms_;
  ImageStore images_;
  std::vector<BatchRequest> batches_;
};

}  // namespace yoke
