#include "train/start.h"

#include <algorithm>
#include <numeric>

#include "data/statistics.h"
#include "engine/io/console.h"
#include "graph/shipped.h"
#include "graph/weights/transfer.h"

namespace yoke {
namespace {

void freeze(std::vector<int> layers, ModelFile& file) {
  const auto count = static_cast<int>(file.layers.size());
  if (layers.size() == 1) {
    layers.resize(std::min(layers[0], count + 1));
    std::iota(layers.begin(), layers.end(), 0);
  }
  for (const int layer : layers) {
    require(layer < count, "--freeze: {} has only the layers 0 to {}", file.source.name, count - 1);
    file.layers[layer].is_frozen = true;
    file.layers[layer].freezes_norms |= recipe_of(*file.dialect).freezes_norms;
  }
}

/// Returns how many classes the head keeps.
int load_weights(const Checkpoint& source, const Model& model, const std::vector<std::string>& names,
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

std::optional<Checkpoint> read_start(const JobOptions& options) {
  require(!options.model.empty() || !options.weights.empty(),
          "give a model with --cfg, or a checkpoint with --weights");
  if (options.weights.empty()) return std::nullopt;
  return Checkpoint::read(options.weights, {options.model, options.dialect});
}

ModelFile choose_model(const JobOptions& options, const std::optional<Checkpoint>& start,
                       std::optional<int> classes) {
  if (start && !classes) classes = static_cast<int>(start->names.size());
  ModelFile file(start && options.model.empty() ? start->definition : find_model_file(options.model), classes,
                 options.dialect);
  // Weights from Darknet itself need its way of decoding boxes, whichever .cfg they go into.
  if (start && options.dialect == nullptr && file.dialect == &darknet_dialect &&
      start->model_file().dialect == &native_darknet_dialect) {
    file = ModelFile(file.source, classes, &native_darknet_dialect);
  }
  require(file.why_untrainable.empty(), "{}", file.why_untrainable);
  if (start && !options.continues)
    file = fit_widths(file, start->state, static_cast<int>(start->names.size()));
  file.head->configure(file, chosen_hyperparameters(options, file).head);
  freeze(options.frozen, file);
  return file;
}

Hyperparameters chosen_hyperparameters(const JobOptions& options, const ModelFile& file) {
  Hyperparameters hyperparameters(file);
  if (options.hyperparameters) hyperparameters.read(*options.hyperparameters);
  if (options.optimizer) hyperparameters.optimizer = options.optimizer;
  if (options.label_smoothing) {
    require(hyperparameters.head.contains("label_smoothing"),
            "--label-smoothing: the loss of {} has none; leave the flag out", file.source.name);
    hyperparameters.head["label_smoothing"] = *options.label_smoothing;
  }
  return hyperparameters;
}

StateDict starting_state(const JobOptions& options, const Model& model,
                         const Hyperparameters& hyperparameters, std::optional<Checkpoint> start,
                         const std::vector<std::string>& names, const Split* training) {
  model.say_notes();
  StateDict state = initial_state(model.layout().entries(), options.seed);
  std::optional<ModelFile> source_file;
  std::optional<FitRequest::Source> source;
  if (start) {
    const int kept_classes = load_weights(*start, model, names.empty() ? start->names : names, state);
    source_file = start->model_file();
    source.emplace(FitRequest::Source{*source_file, start->state, kept_classes, options.model.empty()});
  }
  std::optional<std::vector<BoxSize>> sizes;
  if (training != nullptr) sizes = box_sizes(*training, options.image_size);
  model.head().fit_to_data({model, hyperparameters.head, source, sizes, options.keeps_priors, options.seed},
                           state);
  return state;
}

}  // namespace yoke
