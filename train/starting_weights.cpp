#include "train/starting_weights.h"

#include <algorithm>
#include <set>

#include "data/statistics.h"
#include "engine/io/log.h"
#include "graph/weights/layer_matching.h"
#include "graph/weights/transfer.h"
#include "train/setup.h"

namespace yoke {
namespace {

/// A few tensors of any two models have the same shapes by chance. A model that was changed from the source's
/// still starts with the same filters, or uses half of the source's.
bool are_related(const Checkpoint& source, const Model& model, const std::vector<std::string>& fresh) {
  const std::set<std::string> is_fresh(fresh.begin(), fresh.end());
  int64_t loaded = 0;
  bool has_first_layer = false;
  for (const StateEntry& entry : model.layout().entries()) {
    if (!entry.is_filter() || entry.role >= Role::constant || is_fresh.contains(entry.name)) continue;
    ++loaded;
    has_first_layer |= entry.name.starts_with(fmt::format("{}.0.", model.dialect().root));
  }
  const int64_t offered =
      std::ranges::count_if(source.state, [](const auto& entry) { return entry.second.shape().size() == 4; });
  return loaded > 0 && (has_first_layer || 2 * loaded >= offered);
}

/// Copies what fits into `state`, and says how much that was. Returns how many classes the head keeps.
int load_matching_weights(const Checkpoint& source, const Model& model, const std::vector<std::string>& names,
                          bool remaps_classes, StateDict& state) {
  std::vector<std::string> source_names = source.names;
  if (!remaps_classes) {
    // Equal names keep each class in its place, and names that no class has keep none.
    source_names =
        source.names.size() == names.size() ? names : std::vector<std::string>(source.names.size(), "\n");
  }
  const Transfer transfer = transfer_weights({source.state, source_names}, model, names, state);
  const size_t total = std::ranges::count_if(model.layout().entries(),
                                             [](const StateEntry& e) { return e.role < Role::constant; });
  const std::vector<std::string>& fresh = transfer.fresh;
  if (fresh.size() * 2 > total && !are_related(source, model, fresh)) {
    refuse(
        "{} is not for this model: {} of the {} tensors of {}, such as {}, are not in it in the same shape",
        source.definition.name, fresh.size(), total, model.file().source.name, fresh.front());
  }
  say("Starting from {}: {} of {} tensors loaded{}.", source.definition.name, total - fresh.size(), total,
      fresh.empty()
          ? ""
          : fmt::format(", and {} start fresh, in {}", fresh.size(), describe_layers(model, fresh)));
  if (transfer.changes_classes) {
    say("The head keeps its boxes and {} of the {} classes; {} start fresh.", transfer.kept_classes,
        names.size(), std::ssize(names) - transfer.kept_classes);
  }
  return transfer.kept_classes;
}

}  // namespace

StartingWeights::StartingWeights(std::optional<Checkpoint> checkpoint, std::string narrowing)
    : checkpoint_(std::move(checkpoint)), narrowing_(std::move(narrowing)) {
  if (checkpoint_) pixel_range_ = checkpoint_->pixel_range;
  if (checkpoint_) channel_ranges_ = checkpoint_->input_ranges();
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
  if (leaves_out_branches()) say("{}", narrowing_);
  StateDict state = initial_state(model.layout().entries(), config.seed);
  std::optional<ModelFile> source_file;
  std::optional<FitRequest::Source> source;
  if (start) {
    const int kept_classes = load_matching_weights(*start, model, names.empty() ? start->names : names,
                                                   config.remaps_classes, state);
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
