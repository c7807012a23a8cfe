#include "train/resume.h"

#include <nlohmann/json.hpp>
#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "train/settings.h"

namespace yoke {

// Older checkpoints lack some of these.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DataIdentity, sample, training, validation)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StoredPlan, limit, base, total_bytes, micro_batches, ranks, is_on_host)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Progress, run_id, epochs_done, batches_done, loss_sums,
                                                training_images, data, plan, top_fitness, top_epochs,
                                                class_aps, results)

namespace {

using Json = nlohmann::json;

/// A file that cannot be read is not, so that its fault is reported instead of another run being resumed.
bool is_finished(const fs::path& checkpoint) {
  try {
    return !LazySafetensors::open(checkpoint).metadata.contains("run");
  } catch (const InputError&) {
    return false;
  }
}

/// The latest that is unfinished, or else the latest.
fs::path latest_run(const fs::path& project) {
  std::vector<std::pair<fs::file_time_type, fs::path>> runs;
  std::error_code absent;
  for (const fs::path& run : fs::directory_iterator(project, absent)) {
    const fs::file_time_type saved = last_write_time(run / last_weights, absent);
    if (!absent) runs.emplace_back(saved, run / last_weights);
  }
  require(!runs.empty(), "--resume: there is no run under {}; name its last.safetensors", project.string());
  std::ranges::sort(runs, std::greater<>());
  const auto unfinished =
      std::ranges::find_if(runs, [](const auto& run) { return !is_finished(run.second); });
  return (unfinished != runs.end() ? *unfinished : runs.front()).second;
}

fs::path find_checkpoint(const TrainOptions& options) {
  if (fs::path named = options.resume.value_or(""); !named.empty()) return named;
  const RunLocation& location = options.location;
  return options.given.contains("--name") ? location.project / location.name / last_weights
                                          : latest_run(location.project);
}

/// Up to 0.2.0, mixup only blended mosaics, so a run without them had none.
std::string upgrade_hyperparameters(const std::string& text) {
  YAML::Node values = YAML::Load(text);
  if (values["mosaic"].as<double>(1) != 0) return text;
  values["mixup"] = 0;
  return YAML::Dump(values);
}

bool is_plausible(const TrainOptions& options, const Progress& progress) {
  const JobOptions& job = options.job;
  return job.batch_size > 0 && std::ranges::all_of(job.frozen, [](int layer) { return layer >= 0; }) &&
         job.image_size > 0 && job.validation_size > 0 && job.close_mosaic &&
         options.hardware.processes >= 0 && options.hardware.processes <= max_processes &&
         options.hardware.hang_timeout > 0 && progress.batches_done >= 0 && progress.epochs_done >= 0 &&
         progress.epochs_done < options.epochs;
}

}  // namespace

std::string describe_run(Json settings, const Progress& progress) {
  settings["progress"] = progress;
  return json_text(settings);
}

StoppedRun StoppedRun::open(TrainOptions& options) {
  const fs::path path = fs::absolute(find_checkpoint(options)).lexically_normal();
  require(path.extension() != ".pt",
          "--resume: {} is not from a run of yoke's; to train it further, use --weights", path.string());
  StoppedRun run{path, LazySafetensors::open(path), {}, {}, {}};
  require(run.file.metadata.contains("run"),
          "--resume: {} is from a finished run, or is not its last.safetensors; to train it further, use "
          "--weights",
          path.string());
  try {
    Json stored = Json::parse(run.file.metadata["run"]);
    stored.at("progress").get_to(run.progress);
    stored.erase("progress");
    Json::parse(run.file.metadata["names"]).get_to(run.names);
    options.job.weights = path;
    options.job.continues = true;
    restore_settings(stored, options);
    if (auto& file = options.job.hyperparameters; file && !run.file.metadata.contains("yoke_version"))
      file->text = upgrade_hyperparameters(file->text);
    run.settings = std::make_shared<const Json>(std::move(stored));
  } catch (const Json::exception& error) {
    refuse("{} has damaged metadata: {}", path.string(), error.what());
  } catch (const YAML::Exception& error) {
    refuse("{} has damaged metadata: {}", path.string(), error.what());
  }
  const std::vector<double>& class_aps = run.progress.class_aps;
  require(is_plausible(options, run.progress) && (class_aps.empty() || class_aps.size() == run.names.size()),
          "{} has damaged metadata", path.string());
  return run;
}

fs::path StoppedRun::folder() const {
  const fs::path parent = path.parent_path();
  return parent.filename() == "weights" ? parent.parent_path() : parent;
}

StateDict StoppedRun::weights() const {
  LazyTensors averaged = file.tensors;
  std::erase_if(averaged, [](const auto& entry) { return entry.first.starts_with("training/"); });
  return fetch_all(averaged);
}

}  // namespace yoke
