#pragma once

#include "infer/evaluator.h"
#include "train/step/runner.h"

namespace yoke {

struct ValidationResult : EvalResult {
  LossTerms loss{};
};

/// Runs the `Evaluator` on a model that is being trained, and adds the loss on the validation images. Each
/// rank takes its own run of the batches.
class Validator {
 public:
  Validator(const Model& model, const Split& examples, int image_size, int batch_size,
            const BatchSharding& sharding = {}, const Protocol& protocol = {}, const NmsRequest& nms = {},
            int tile = 0);

  /// What a runner must have been planned for.
  Workload::Pass pass() const;
  float confidence() const { return evaluator_.nms().confidence; }
  /// What `run` holds on the host, beside the loader's own memory.
  size_t memory_needed(int workers) const;
  ImageStore& images() { return evaluator_.images(); }
  /// Only rank 0's metrics cover the whole split.
  ValidationResult run(Runner& runner, Loader& loader, ProcessGroup* group = nullptr) const;

 private:
  const Model& model_;
  Evaluator evaluator_;
};

}  // namespace yoke
