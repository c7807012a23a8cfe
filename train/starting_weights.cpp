#include "train/starting_weights.h"

#include <algorithm>

#include "data/statistics.h"
#include "engine/io/log.h"
#include "graph/weights/transfer.h"
#include "train/setup.h"

namespace yoke {
namespace {

/// Copies what fits into `state`, and says how much that was. Returns how many classes the head keeps.
int load_matching_weights(const Checkpoint& source, const Model& model, const std::vector<std::string>& names,
                          StateDict& state) {
  const Transfer transfer = transfer_weights({source.state, source.names}, model, names, state);
  const size_t total = std::ranges::count_if(model.layout().entries(),
                                             [](const StateEntry& e) { return e.role < Role::constant; });
  const std::string first = transfer.fresh.empty() ? "" : transfer.fresh.front();
  require(transfer.fresh.size() * 2 <= total,
          "{} is not for this model: {} of the {} tensors of {}, such as {}, are not in it in the same shape",
          source.definition.name, transfer.fresh.size(), total, model.file().source.name, first);
  say("Starting from {}: {} of {} tensors loaded{}.", source.definition.name, total - transfer.fresh.size(),
      total, first.empty() ? "" : fmt::format(", and {} reset, from {} on", transfer.fresh.size(), first));
  if (transfer.changes_classes) {
    say("The head keeps its boxes and {} of the {} classes; {} start fresh.", transfer.kept_classes,
        names.size(), std::ssize(names) - transfer.kept_classes);
  }
  return transfer.kept_classes;
}

}  // namespace

StartingWeights::StartingWeights(std::optional<Checkpoint> checkpoint) : checkpoint_(std::move(checkpoint)) {
  if (checkpoint_) pixel_range_ = checkpoint_->pixel_range;
}

uint64_t StartingWeights::digest() const {
  uint64_t digest = 0;
  if (!checkpoint_) return digest;
  for (const auto& [name, tensor] : checkpoint_->state) digest = digest_of(tensor.bytes(), digest);
  return digest;
}

size_t StartingWeights::held_bytes(const Model& model) const {
  if (!checkpoint_) return 0;
  size_t bytes = 0;
  for (const auto& [name, tensor] : checkpoint_->state) bytes += tensor.bytes().size();
  return std::min(bytes, model.layout().state_type(DType::f32).bytes());
}

StateDict StartingWeights::into_state(const Setup& setup, const std::vector<std::string>& names,
                                      const Split* training) && {
  const std::optional<Checkpoint> start = std::exchange(checkpoint_, {});
  const Model& model = setup.model();
  const TrainConfig& config = setup.config;
  model.say_notes();
  StateDict state = initial_state(model.layout().entries(), config.seed);
  std::optional<ModelFile> source_file;
  std::optional<FitRequest::Source> source;
  if (start) {
    const int kept_classes =
        load_matching_weights(*start, model, names.empty() ? start->names : names, state);
    source_file = start->model_file();
    source.emplace(FitRequest::Source{*source_file, start->state, kept_classes, config.model.empty()});
  }
  std::optional<std::vector<BoxSize>> sizes;
  if (training != nullptr) sizes = box_sizes(*training, config.image_size);
  model.head().fit_to_data(
      {model, setup.hyperparameters.head, source, sizes, config.keeps_priors, config.seed}, state);
  return state;
}

}  // namespace yoke
