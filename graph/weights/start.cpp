#include "graph/weights/start.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/io/console.h"
#include "graph/shipped.h"
#include "graph/weights/transfer.h"
#include "tasks/detect/anchor_fitting.h"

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
    file.layers[layer].freezes_norms |= file.dialect->freezes_norms;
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

/// Returns whether the source has anchors for this model.
bool load_anchors(const Checkpoint& source, const Model& model, StateDict& state) {
  bool has_anchors = false;
  for (const StateEntry& entry : model.layout().entries()) {
    const auto found = source.state.find(entry.name);
    if (entry.role != Role::constant || found == source.state.end() || found->second.shape() != entry.shape)
      continue;
    state[entry.name] = found->second;
    // Placeholders start at zero.
    has_anchors |= entry.name.ends_with(".anchors") && std::ranges::min(found->second.to_doubles()) > 0;
  }
  return has_anchors;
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
  Hyperparameters hyperparameters(*file.dialect);
  if (options.hyperparameters) hyperparameters.read(*options.hyperparameters);
  if (const long count = std::lrint(hyperparameters.anchors);
      count > 0 && file.dialect->stores_anchors && !file.dialect->is_anchor_free) {
    file.set_anchor_count(static_cast<int>(count));
  }
  freeze(options.frozen, file);
  return file;
}

Hyperparameters default_hyperparameters(const ModelFile& file) {
  Hyperparameters hyperparameters(*file.dialect);
  if (!file.hyperparameters.empty()) hyperparameters.read({file.source.name, file.hyperparameters});
  return hyperparameters;
}

StateDict starting_state(const JobOptions& options, const Model& model,
                         const Hyperparameters& hyperparameters, std::optional<Checkpoint> start,
                         const std::vector<std::string>& names, const Split* training) {
  model.say_notes();
  StateDict state = initial_state(model.layout().entries(), options.seed);
  const ModelFile& file = model.file();
  bool has_anchors = !file.has_placeholder_anchors;
  bool keeps_head = false;
  if (start) {
    const int kept_classes = load_weights(*start, model, names.empty() ? start->names : names, state);
    // A head's boxes are multiples of its anchors, so the classes that it keeps need theirs. Only a user who
    // asks for others, by the hyperparameter or by other numbers in --cfg, gets them.
    const bool has_others = !file.has_placeholder_anchors && start->model_file().anchors != file.anchors;
    const bool takes_anchors =
        hyperparameters.anchors == 0 && (options.model.empty() || (kept_classes > 0 && !has_others));
    if (takes_anchors && load_anchors(*start, model, state)) {
      has_anchors = true;
      keeps_head = kept_classes > 0;
    }
    start.reset();
  }
  if (training == nullptr) return state;
  require(has_anchors || !options.keeps_anchors,
          "--noautoanchor: only the number of anchors is given, so they must be fitted");
  if (options.keeps_anchors) return state;
  if (keeps_head) {
    review_kept_anchors(model, *training, options.image_size, hyperparameters.anchor_t, state);
  } else {
    fit_anchors(model, *training, options.image_size, hyperparameters.anchor_t, options.seed, state);
  }
  return state;
}

}  // namespace yoke
