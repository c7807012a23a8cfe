#include "train/validation.h"

#include <algorithm>

#include "engine/process_group.h"

namespace yoke {

Validator::Validator(const Model& model, const Split& examples, int image_size, int batch_size,
                     const BatchSharding& sharding, const Protocol& protocol, const NmsRequest& nms, int tile)
    : model_(model),
      evaluator_(task_of(model), examples,
                 {.classes = model.file().classes,
                  .image_size = image_size,
                  .batch_size = static_cast<int>(ceil_div(batch_size, sharding.ranks)),
                  .size_step = model.size_step(),
                  .protocol = protocol,
                  .nms = nms.for_scoring(protocol, most_boxes(examples, 1)),
                  .tile = tile}) {
  const auto batches = static_cast<int>(evaluator_.batches().size());
  evaluator_.keep_batches(sharding.before(batches), sharding.own(batches));
}

Workload::Pass Validator::pass() const {
  const Split& examples = evaluator_.images().examples();
  Workload::Pass pass{{}, [&examples](int images) { return most_boxes(examples, images); }};
  for (const BatchRequest& batch : evaluator_.batches()) pass.shapes.insert(batch.shape);
  return pass;
}

size_t Validator::memory_needed(int workers) const {
  const size_t images = evaluator_.images().examples().size();
  if (images == 0) return 0;
  // The reports keep the results of the best epoch and of the latest.
  const size_t kept_results = 2 * images * sizeof(Instances);
  // The same workers decode images and run NMS, one thing at a time.
  const BatchShape largest = evaluator_.largest_batch();
  const size_t mask_bytes = model_.prediction_layout().prototype_bytes(largest.height, largest.width);
  return evaluator_.images().decoding_bytes(workers, Candidates::memory_needed + mask_bytes) +
         evaluator_.metric_bytes() + kept_results;
}

ValidationResult Validator::run(Runner& runner, Loader& loader, ProcessGroup* group) const {
  const auto all_images = static_cast<double>(evaluator_.images().examples().size());
  LossTerms mean_loss(model_.head().loss_terms().size());
  const auto network = [&](const BatchRequest& request, const Batch& batch, const Evaluator::UseOutput& use) {
    const LossTerms loss = runner.predict(batch, [&](int first_image, std::vector<CandidateRows> rows) {
      NetworkOutput output{first_image, static_cast<int>(rows.size()), {}, rows.front().owner != nullptr};
      output.take_candidates = [this, own = std::move(rows)](int image) {
        return find_candidates(own[image].values, model_.prediction_layout(), evaluator_.nms(),
                               own[image].prototypes);
      };
      use(std::move(output));
    });
    const double weight = static_cast<double>(request.examples.size()) / all_images;
    for (size_t term = 0; term < loss.size(); ++term) mean_loss.at(term) += weight * loss.at(term);
  };
  EvalResult result = evaluator_.run(loader, network, {}, group);
  return {std::move(result), group != nullptr ? group->all_reduce_sum(mean_loss) : mean_loss};
}

}  // namespace yoke
