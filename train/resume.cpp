#include "train/resume.h"

#include <nlohmann/json.hpp>

namespace yoke {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Score, precision, recall, ap50, ap, boxes)
// Format 1 lacks some of these.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Progress, epochs_done, batches_done, loss_sums,
                                                training_images, best, top_fitness, top_epochs, class_aps,
                                                results)

namespace {

using Json = nlohmann::json;

fs::path latest_run(const fs::path& project) {
  fs::path latest;
  std::error_code absent;
  for (const fs::path& run : fs::directory_iterator(project, absent)) {
    const fs::path last = run / last_weights;
    if (exists(last, absent) && (latest.empty() || last_write_time(last) > last_write_time(latest))) {
      latest = last;
    }
  }
  require(!latest.empty(), "--resume: there is no run under {}; name its last.safetensors", project.string());
  return latest;
}

void read_settings(const Json& run, const Backend& backend, TrainOptions& options) {
  JobOptions& job = options.job;
  if (options.data.empty()) options.data = run.at("data").get<std::string>();
  run.at("epochs").get_to(options.epochs);
  run.at("noval").get_to(options.validate_last_only);
  run.at("batch_size").get_to(job.batch_size);
  run.at("image_size").get_to(job.image_size);
  run.at("rect").get_to(job.rectangular);
  run.at("seed").get_to(job.seed);
  options.patience = run.value("patience", 0);
  if (options.save_period == 0) options.save_period = run.value("save_period", 0);
  options.save_last_only |= run.value("nosave", false);
  options.skips_plots |= run.value("noplots", false);
  job.image_weights = run.value("image_weights", false);
  job.image_shape = run.value("image_shape", std::pair(0, 0));
  job.frozen = run.value("freeze", std::vector<int>());
  const auto* method = std::ranges::find(optimizer_names, run.value("optimizer", "SGD"));
  require(method != optimizer_names.end(), "{} has damaged metadata", job.weights);
  job.optimizer = static_cast<Optimizer>(method - optimizer_names.begin());
  if (run.contains("cos_lr")) job.cosine_schedule = run["cos_lr"].get<bool>();
  job.quad = run.value("quad", false);
  job.single_class = run.value("single_cls", false);
  job.close_mosaic = run.value("close_mosaic", 0);
  require(!job.division.synchronizes || run.value("sync_bn", true),
          "--sync-bn cannot be added by --resume, which keeps the run's own settings");
  job.division.synchronizes = run.value("sync_bn", job.division.synchronizes);
  job.validation_size = run.at("validation_size").get<int>();
  job.multi_scale = run.at("size_range").get<std::pair<double, double>>();
  job.hyperparameters = NamedText{job.weights, run.at("hyperparameters").get<std::string>()};
  for (const DType dtype : {DType::f64, DType::f32, DType::f16, DType::bf16}) {
    if (!job.precision && run.at("precision") == name_of(dtype) && backend.computes_in(dtype)) {
      job.precision = dtype;
    }
  }
}

/// Every setting that decides the result. Each key is its flag's name, unless `comparable_settings` says not.
Json stored_settings(const TrainOptions& options, const Job& job) {
  const Sampling sampling = job.sampling();
  return {{"epochs", options.epochs},
          {"noval", options.validate_last_only},
          {"nosave", options.save_last_only},
          {"patience", options.patience},
          {"batch_size", sampling.batch_size},
          {"image_size", sampling.image_size},
          {"validation_size", job.validation_size()},
          {"size_range", {sampling.sizes.front(), sampling.sizes.back()}},
          {"rect", sampling.rectangular},
          {"image_weights", job.options().image_weights},
          {"image_shape", job.options().image_shape},
          {"freeze", job.options().frozen},
          {"optimizer", name_of(job.optimizer())},
          {"cos_lr", job.options().cosine_schedule.value_or(job.model().dialect().cosine_schedule)},
          {"quad", sampling.quad},
          {"single_cls", job.options().single_class},
          {"close_mosaic", job.options().close_mosaic.value_or(job.model().dialect().close_mosaic)},
          {"sync_bn", job.options().division.synchronizes},
          {"seed", sampling.seed},
          {"precision", name_of(job.model().dtype())},
          {"hyperparameters", job.hyperparameters().to_yaml()}};
}

}  // namespace

std::map<std::string, std::string> comparable_settings(const TrainOptions& options, const Job& job) {
  const std::map<std::string, std::string> flags{{"image_size", "--img-size"},
                                                 {"image_shape", "the width and height of --img-size"},
                                                 {"validation_size", "--img-size for validation"},
                                                 {"size_range", "the sizes of --multi-scale"}};
  const auto contents = [](uint64_t digest) {
    return fmt::format("contents with the digest {:016x}", digest);
  };
  std::map<std::string, std::string> settings{
      {"--cfg", contents(digest_of(job.model().file().portable_source().text))},
      {"--weights", contents(job.start_digest())},
      {"--noautoanchor", Json(job.options().keeps_anchors && !options.resume).dump()},
      {"--no-cuda-graphs", Json(!options.replay).dump()}};
  Json stored = stored_settings(options, job);
  for (const auto& entry : YAML::Load(stored["hyperparameters"].get<std::string>())) {
    settings["the hyperparameter " + entry.first.Scalar()] = entry.second.Scalar();
  }
  stored.erase("hyperparameters");
  for (const auto& [key, value] : stored.items()) {
    std::string flag = "--" + key;
    std::ranges::replace(flag, '_', '-');
    settings[flags.contains(key) ? flags.at(key) : flag] = value.dump();
  }
  return settings;
}

std::string settings_yaml(const TrainOptions& options, const Job& job, const Device& device) {
  const JobOptions& used = job.options();
  Json settings = stored_settings(options, job);
  for (const char* key : {"hyperparameters", "image_size", "validation_size", "size_range"})
    settings.erase(key);
  if (used.image_shape.first == 0) settings.erase("image_shape");
  settings.update({{"cfg", used.model},
                   {"weights", used.weights},
                   {"hyp", used.hyperparameters ? used.hyperparameters->name : ""},
                   {"data", fs::absolute(options.data).lexically_normal().string()},
                   {"img_size", {used.image_size, job.validation_size()}},
                   {"training_sizes", job.sampling().sizes},
                   {"device", device.name()},
                   {"ranks", used.division.ranks}});
  // JSON values are YAML too.
  std::string text;
  for (const auto& [key, value] : settings.items()) {
    text += fmt::format("{}: {}\n", key, value.dump(-1, ' ', false, Json::error_handler_t::replace));
  }
  return text;
}

std::string describe_run(const TrainOptions& options, const Job& job, const Progress& progress) {
  Json run = stored_settings(options, job);
  run["data"] = fs::absolute(options.data).string();
  run["save_period"] = options.save_period;
  run["noplots"] = options.skips_plots;
  run["progress"] = progress;
  return run.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Resumed read_run(const TrainOptions& requested, const Backend& backend) {
  const fs::path named = requested.resume.value_or("");
  const fs::path path =
      fs::absolute(named.empty() ? latest_run(requested.location.project) : named).lexically_normal();
  const std::string run = Checkpoint::read(path).run;
  require(!run.empty(),
          "--resume: {} is from a finished run, or is not its last.safetensors; to train it further, use "
          "--weights",
          path.string());
  Resumed resumed{requested, {}};
  resumed.options.job.weights = path;
  resumed.options.job.continues = true;
  const fs::path folder =
      path.parent_path().filename() == "weights" ? path.parent_path().parent_path() : path.parent_path();
  resumed.options.location = {folder.parent_path(), folder.filename(), true};
  try {
    const Json stored = Json::parse(run);
    read_settings(stored, backend, resumed.options);
    stored.at("progress").get_to(resumed.progress);
  } catch (const Json::exception& error) {
    refuse("{} has damaged metadata: {}", path.string(), error.what());
  }
  const JobOptions& job = resumed.options.job;
  require(job.batch_size > 0 && std::ranges::all_of(job.frozen, [](int layer) { return layer >= 0; }) &&
              job.image_size > 0 && job.validation_size > 0 && resumed.progress.batches_done >= 0 &&
              resumed.progress.loss_sums.size() == 4 && resumed.progress.epochs_done >= 0 &&
              resumed.progress.epochs_done < resumed.options.epochs,
          "{} has damaged metadata", path.string());
  return resumed;
}

}  // namespace yoke
