#include "train/resume.h"

#include <nlohmann/json.hpp>
#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "graph/weights/branch_paths.h"
#include "train/config/settings.h"
#include "train/distributed/rank_info.h"
#include "train/finished_run.h"
#include "train/settings_record.h"

namespace yoke {

// Older checkpoints lack some of these.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DataIdentity, sample, training, validation)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StoredPlan, limit, base, total_bytes, micro_batches, ranks, is_on_host)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(TrainingProgress, run_id, epochs_done, batches_done,
                                                loss_sums, training_images, data, plan, top_fitness,
                                                top_epochs, class_aps, results)

namespace {

/// The epochs that an unfinished run is to have; nothing for a finished one. A file that cannot be read
/// counts as unfinished, so that its fault is reported instead of another run being resumed.
std::optional<int> planned_epochs(const fs::path& checkpoint) {
  try {
    const Safetensors::Metadata metadata = LazySafetensors::open(checkpoint).metadata;
    if (!metadata.contains("run")) return std::nullopt;
    return nlohmann::json::parse(metadata.at("run")).value("epochs", 0);
  } catch (const InputError&) {
    return 0;
  } catch (const nlohmann::json::exception&) {
    return 0;
  }
}

/// The last checkpoint of the latest unfinished run. If there is none, or if --epochs asks for another length
/// than that run's, it is that of the latest run of all.
fs::path latest_run(const TrainConfig& config) {
  std::vector<std::pair<fs::file_time_type, fs::path>> runs;
  std::error_code absent;
  for (const fs::path& run : fs::directory_iterator(config.project, absent)) {
    const fs::file_time_type saved = last_write_time(run / last_weights, absent);
    if (!absent) runs.emplace_back(saved, run / last_weights);
  }
  require(!runs.empty(), "--resume: there is no run under {}; name its last.safetensors",
          config.project.string());
  std::ranges::sort(runs, std::greater<>());
  for (const auto& [saved, checkpoint] : runs) {
    const std::optional<int> epochs = planned_epochs(checkpoint);
    if (!epochs) continue;
    if (config.given.contains("epochs") && *epochs != config.epochs) break;
    return checkpoint;
  }
  return runs.front().second;
}

fs::path find_checkpoint(const TrainConfig& config) {
  if (fs::path named = config.resume.value_or(""); !named.empty()) return named;
  return config.given.contains("name") ? config.project / config.name / last_weights : latest_run(config);
}

/// Keeps the meaning that a run's hyperparameters had in 0.2.0 and before.
std::string upgrade_hyperparameters(const std::string& text, const std::string& model) {
  YAML::Node values = YAML::Load(text);
  // Mixup only blended mosaics, so a run without them had none. Only mosaics were pasted into, too.
  if (values["mosaic"].as<double>(1) == 0) values["mixup"] = 0;
  values["copy_paste_mode"] = "mosaic";
  // YOLOv8 and YOLO11 took a `cls_pw` of 1 to mean no weighting.
  if (model.find(fmt::format("dialect: {}", ultralytics_dialect.name)) != std::string::npos)
    values["cls_pw"] = 0;
  return YAML::Dump(values);
}

/// Refuses an --epochs that the run is already past.
void check_new_length(const StoppedRun& run, int epochs) {
  const int done = run.progress.epochs_done;
  require(!run.is_finished() || epochs > done,
          "--resume: {} is from a finished run of {} epochs; to lengthen it, give --epochs a larger number",
          run.path.string(), done);
  require(epochs >= done, "--epochs {}: the run has already trained for {} epochs; give at least that many",
          epochs, done);
}

bool has_plausible_settings(const TrainConfig& config) {
  const bool has_sizes = config.batch_size > 0 && config.image_size > 0 && config.validation_size > 0;
  const bool has_layers = std::ranges::all_of(config.frozen, [](int layer) { return layer >= 0; });
  const bool has_amounts = config.nominal_batch_size > 0 && config.max_detections.value_or(1) > 0 &&
                           std::ranges::all_of(config.fraction, [](double amount) { return amount >= 0; });
  const bool has_ranks =
      config.processes >= 0 && config.processes <= max_processes && config.hang_timeout > 0;
  return has_sizes && has_layers && has_ranks && has_amounts && config.close_mosaic.has_value();
}

bool has_plausible_progress(const StoppedRun& run, int epochs) {
  const TrainingProgress& progress = run.progress;
  return progress.batches_done >= 0 && progress.epochs_done >= 0 && progress.epochs_done <= epochs &&
         (progress.class_aps.empty() || progress.class_aps.size() == run.names.size());
}

}  // namespace

std::string describe_run(nlohmann::json settings, const TrainingProgress& progress) {
  settings["progress"] = progress;
  return json_text(settings);
}

StoppedRun StoppedRun::open(TrainConfig& config) {
  const fs::path path = fs::absolute(find_checkpoint(config)).lexically_normal();
  require(path.extension() != ".pt",
          "--resume: {} is not from a run of yoke's; to train it further, use --weights", path.string());
  StoppedRun run{path, LazySafetensors::open(path), {}, {}, {}};
  const bool has_new_length = config.given.contains("epochs");
  require(!run.is_finished() || has_new_length,
          "--resume: {} is from a finished run, or is not its last.safetensors; to lengthen the run, add "
          "--epochs with its new total, or start a new one with --weights",
          path.string());
  try {
    nlohmann::json stored =
        run.is_finished() ? describe_finished_run(run) : nlohmann::json::parse(run.file.metadata["run"]);
    stored.at("progress").get_to(run.progress);
    stored.erase("progress");
    nlohmann::json::parse(run.file.metadata["names"]).get_to(run.names);
    Checkpoint header{{path.string(), ""}, run.names};
    read_side_branches(run.file.metadata, header);
    run.side_branches = header.side_branches;
    if (!run.side_branches.empty()) run.names = run.side_branches.back().names;
    config.weights = path;
    restore_settings(stored, config);
    if (auto& file = config.hyperparameter_file; file && !run.file.metadata.contains("yoke_version"))
      file->text = upgrade_hyperparameters(file->text, run.file.metadata["model"]);
    run.settings = std::make_shared<const nlohmann::json>(std::move(stored));
  } catch (const nlohmann::json::exception& error) {
    refuse("{} has damaged metadata: {}", path.string(), error.what());
  } catch (const YAML::Exception& error) {
    refuse("{} has damaged metadata: {}", path.string(), error.what());
  }
  if (has_new_length) check_new_length(run, config.epochs);
  require(has_plausible_settings(config) && has_plausible_progress(run, config.epochs),
          "{} has damaged metadata", path.string());
  return run;
}

fs::path StoppedRun::folder() const {
  const fs::path parent = path.parent_path();
  return parent.filename() == "weights" ? parent.parent_path() : parent;
}

bool StoppedRun::is_sent_elsewhere_by(const TrainConfig& config) const {
  // Without a file, --project and --name only say where to look for the run.
  if (config.resume.value_or("").empty()) return false;
  const fs::path project = given_as(config, "project") != nullptr ? config.project : folder().parent_path();
  const fs::path name = config.given.contains("name") ? fs::path(config.name) : folder().filename();
  std::error_code absent;
  return !fs::equivalent(project / name, folder(), absent);
}

StateDict StoppedRun::weights() const {
  const SideBranch* trained = side_branches.empty() ? nullptr : &side_branches.back();
  LazyTensors ema;
  for (const auto& [name, tensor] : file.tensors) {
    if (const std::string own = name_along(trained, side_branches, name); !own.empty()) ema[own] = tensor;
  }
  return fetch_all(ema);
}

}  // namespace yoke
