#include "train/setup.h"

#include <algorithm>

#include "data/dataset_file.h"
#include "data/sampler.h"
#include "engine/io/log.h"
#include "engine/process_group.h"
#include "engine/threads.h"
#include "graph/weights/layer_matching.h"
#include "graph/weights/transfer.h"
#include "train/config/upstream_paths.h"
#include "train/crop_settings.h"
#include "train/input_channels.h"
#include "train/step/self_check.h"
#include "train/tile_settings.h"

namespace yoke {
namespace {

/// Where the cores also train, more loader threads than this gain nothing.
constexpr int default_cpu_workers = 8;

std::optional<Checkpoint> read_starting_checkpoint(const TrainConfig& config) {
  require(!config.model.empty() || !config.weights.empty(),
          "give a model with --cfg, or a checkpoint with --weights");
  if (config.weights.empty()) return std::nullopt;
  return Checkpoint::read(config.weights, {holds_weights(config.model) ? "" : config.model, config.dialect});
}

/// The model file of --cfg, or else that of the checkpoint, whose tensors get that model's names.
ModelFile choose_model_file(const TrainConfig& config, std::optional<Checkpoint>& start,
                            std::optional<int> classes) {
  if (start && !classes) classes = static_cast<int>(start->names.size());
  ModelFile file(start && config.model.empty() ? start->definition : model_definition(config.model), classes,
                 config.dialect);
  // Weights from Darknet itself need its way of decoding boxes, whichever .cfg they go into.
  if (start && config.dialect == nullptr && file.dialect == &darknet_dialect &&
      start->model_file().dialect == &native_darknet_dialect) {
    file = ModelFile(file.source, classes, &native_darknet_dialect);
  }
  require(file.why_untrainable.empty(), "{}", file.why_untrainable);
  if (start && !config.resume && !config.model.empty()) follow_layers(*start, Model(file));
  if (start && !config.resume) file = fit_widths(file, start->state, static_cast<int>(start->names.size()));
  return file;
}

/// Has the head check the keys that the user's file and settings give it.
void check_head_keys(const TrainConfig& config, const Head& head, const HeadSettings& values) {
  HeadSettings given;
  const auto add = [&](const std::string& name) {
    if (values.contains(name)) given[name] = values.at(name);
  };
  for (const auto& [name, text] : config.hyperparameter_overrides) add(name);
  if (const auto& source = config.hyperparameter_file) {
    const YamlFile file(*source);
    for (const auto& entry : file.root()) add(entry.first.Scalar());
  }
  head.check_given(given, config.hyperparameter_file ? config.hyperparameter_file->name : "the settings");
}

/// Each source overrides the one before: the family, the model file, --hyp, and single settings.
Hyperparameters choose_hyperparameters(const TrainConfig& config, const ModelFile& file) {
  Hyperparameters hyperparameters(file);
  if (config.hyperparameter_file) hyperparameters.read(*config.hyperparameter_file);
  for (const auto& [name, text] : config.hyperparameter_overrides) {
    // People resume by adding a word to the run's whole command, so its own values are accepted.
    const std::string before = config.resume ? hyperparameters.to_yaml() : "";
    hyperparameters.set(name, text);
    require(!config.resume || hyperparameters.to_yaml() == before,
            "{} cannot be changed by --resume, which keeps the run's own settings; leave it out", name);
  }
  if (!config.resume) check_head_keys(config, *file.head, hyperparameters.head);
  // `--optimizer auto` is given but empty.
  if (config.optimizer || config.given.contains("optimizer")) hyperparameters.optimizer = config.optimizer;
  if (config.label_smoothing) {
    require(hyperparameters.head.contains("label_smoothing"),
            "--label-smoothing: the loss of {} has none; leave the flag out", file.source.name);
    hyperparameters.head["label_smoothing"] = *config.label_smoothing;
  }
  return hyperparameters;
}

void freeze_layers(const TrainConfig& config, ModelFile& file) {
  const std::vector<int>& frozen = config.frozen;
  for (const std::string& name : config.frozen_modules)
    file.frozen_modules[fmt::format("{}.{}", file.dialect->root, name)] =
        recipe_of(*file.dialect).freezes_norms;
  const auto freeze = [&](int layer) {
    require(layer < std::ssize(file.layers), "--freeze: {} has only the layers 0 to {}", file.source.name,
            file.layers.size() - 1);
    file.layers[layer].is_frozen = true;
    file.layers[layer].freezes_norms |= recipe_of(*file.dialect).freezes_norms;
  };
  if (frozen.size() == 1) {
    for (int layer = 0; layer < frozen[0]; ++layer) freeze(layer);
  } else {
    std::ranges::for_each(frozen, freeze);
  }
}

void require_frozen_modules(const Model& model) {
  for (const auto& [path, freezes_norms] : model.file().frozen_modules) {
    const std::string prefix = path + ".";
    const auto is_in_it = [&](const StateEntry& entry) { return entry.name.starts_with(prefix); };
    require(std::ranges::any_of(model.layout().entries(), is_in_it), "--freeze: {} has no module {}",
            model.file().source.name, path);
  }
}

void round_image_sizes(TrainConfig& config, const Model& model) {
  // `usable_size` says when it rounds, and should say so only once for one size.
  if (config.validation_size == config.image_size) config.validation_size.reset();
  if (config.validation_size) config.validation_size = usable_size(*config.validation_size, model);
  if (auto& [width, height] = config.image_shape; width > 0) {
    require(!config.rectangular, "--rect picks each batch's shape, so --img-size must be one number");
    width = usable_size(width, model);
    height = usable_size(height, model);
    config.image_size = std::max(width, height);
  }
  config.image_size = usable_size(config.image_size, model);
}

void check_batch_size(const TrainConfig& config, int ranks) {
  if (config.batch_size < 0) return;
  require(!config.quad || config.batch_size % 4 == 0,
          "--quad makes one image of four, so --batch-size must be a multiple of 4, not {}",
          config.batch_size);
  require(config.batch_size >= ranks,
          "--batch-size {} is the total over all ranks, so it must be at least their number, {}",
          config.batch_size, ranks);
}

std::vector<int> list_training_sizes(const TrainConfig& config, int step) {
  if (const double variation = config.size_variation * config.image_size; variation > 0) {
    // Ultralytics rounds both ends outwards.
    const auto smallest = static_cast<int>(config.image_size - variation);
    const auto largest = static_cast<int>(config.image_size + variation);
    return sizes_between(smallest - smallest % step, static_cast<double>(round_up(largest, step)), step);
  }
  if (!config.multi_scale) return {config.image_size};
  const auto [low, high] = *config.multi_scale;
  const double unit = high <= 4 ? config.image_size : 1;
  std::vector<int> sizes = sizes_between(low * unit, high * unit, step);
  require(!sizes.empty(), "--multi-scale: no multiple of {} lies between {} and {} pixels", step, low * unit,
          high * unit);
  return sizes;
}

int count_workers(const TrainConfig& config, const Backend& backend) {
  const int by_default = backend.is_host() ? default_cpu_workers : core_count();
  return std::clamp(config.workers < 0 ? by_default : config.workers, 1, core_count());
}

}  // namespace

Optimizer Setup::optimizer() const {
  return hyperparameters.optimizer.value_or(recipe().picks_optimizer ? Optimizer::adamw : Optimizer::sgd);
}

LoadedSetup load_setup(TrainConfig config, std::optional<int> classes, Backend& backend,
                       BatchSharding sharding, const DatasetFile* dataset) {
  std::optional<Checkpoint> start = read_starting_checkpoint(config);
  std::optional<ClassAddition> addition;
  if (config.adds_classes) addition.emplace(config, start, dataset);
  std::string narrowing;
  if (start)
    narrowing = narrow_for_fine_tuning(*start, dataset ? dataset->names() : std::vector<std::string>());
  ModelFile file = choose_model_file(config, start, classes);
  choose_input_channels(config, dataset, start, file);
  if (dataset != nullptr && !config.resume) file.head->read_dataset_keys(dataset->yaml(), file);
  Hyperparameters hyperparameters = choose_hyperparameters(config, file);
  file.head->configure(file, hyperparameters.head);
  freeze_layers(config, file);
  if (addition) addition->share_layers(config, file);
  if (config.nms_free) file.predict_without_nms();
  auto model = std::make_shared<const Model>(std::move(file), choose_precision(config.precision, backend));
  require_frozen_modules(*model);
  require(model->layout().rows_through(Role::bias) > 0, "--freeze leaves nothing to train");

  adapt_settings_to_crops(*model, hyperparameters, config);
  adapt_settings_to_tiles(*model, start ? Tiling{start->tile, start->image_size} : Tiling(), config);
  round_image_sizes(config, *model);
  check_batch_size(config, sharding.ranks);
  if (config.image_weights && config.rectangular) {
    config.rectangular = false;
    say("Batches are square, since --image-weights overrides --rect.");
  }
  sharding.synchronizes = config.sync_batch_norm;
  return {{.config = config,
           .shared_model = model,
           .hyperparameters = std::move(hyperparameters),
           .training_sizes = list_training_sizes(config, model->size_step()),
           .sharding = std::move(sharding),
           .workers = count_workers(config, backend),
           .addition = std::move(addition)},
          StartingWeights(std::move(start), std::move(narrowing))};
}

BatchSharding sharding_over(ProcessGroup& group) {
  return {.rank = group.rank(), .ranks = group.size(), .agree = [&group](int value) {
            return group.all_reduce_max(value);
          }};
}

}  // namespace yoke
