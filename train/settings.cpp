#include "train/settings.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace yoke {
namespace {

using Json = nlohmann::json;

// How each type of setting is stored.
template <class T>
Json encode(const T& value) {
  return value;
}
template <class T>
void decode(const Json& stored, T& value) {
  stored.get_to(value);
}

template <class Enum>
Enum decode_name(const Json& stored, std::initializer_list<Enum> values, const auto& name) {
  const auto* found = std::ranges::find_if(values, [&](Enum value) { return stored == name(value); });
  require(found != values.end(), "the run has a setting that this yoke does not know, {}", json_text(stored));
  return *found;
}

Json encode(Optimizer method) {
  return name_of(method);
}
void decode(const Json& stored, Optimizer& method) {
  using enum Optimizer;
  method = decode_name(stored, {sgd, adam, adamw, rmsprop}, [](Optimizer one) { return encode(one); });
}

Json encode(DType dtype) {
  return name_of(dtype);
}
void decode(const Json& stored, DType& dtype) {
  using enum DType;
  dtype = decode_name(stored, {f64, f32, f16, bf16}, [](DType one) { return encode(one); });
}

Json encode(ImageCaching place) {
  using enum ImageCaching;
  return place == ram ? "ram" : place == disk ? "disk" : place == none ? "none" : "auto";
}
void decode(const Json& stored, ImageCaching& place) {
  using enum ImageCaching;
  place = decode_name(stored, {automatic, ram, disk, none}, [](ImageCaching one) { return encode(one); });
}

template <class T>
Json encode(const std::optional<T>& value) {
  return value ? encode(*value) : Json();
}
template <class T>
void decode(const Json& stored, std::optional<T>& value) {
  value.reset();
  if (!stored.is_null()) decode(stored, value.emplace());
}

enum class OnResume {
  /// It shaped the checkpoint's model, weights or hyperparameters, which take its place.
  refused,
  /// Only the run's own value may be given.
  fixed,
  changeable
};

/// Whether the ranks must agree on it.
enum class Ranks { same, own };

struct Field {
  std::function<Json(const TrainOptions&)> get;
  std::function<void(const Json&, TrainOptions&)> set = {};
};

struct Setting {
  /// In the record.
  const char* key;
  /// Each flag that sets it, by its first name.
  std::vector<std::string> flags;
  OnResume on_resume;
  Ranks ranks;
  Field field;
  /// For messages, where one flag sets several.
  const char* label = nullptr;

  std::string name() const { return label != nullptr ? label : flags.front(); }
};

#define FIELD(member)                                                                     \
  Field {                                                                                 \
    [](const TrainOptions& options) { return encode(options.member); },                   \
        [](const Json& stored, TrainOptions& options) { decode(stored, options.member); } \
  }

Json hyperparameter_file(const TrainOptions& options) {
  return options.job.hyperparameters ? options.job.hyperparameters->name : "";
}

Json dialect_name(const TrainOptions& options) {
  return options.job.dialect != nullptr ? Json(options.job.dialect->name) : Json();
}

const std::vector<Setting>& settings_table() {
  using enum OnResume;
  using enum Ranks;
  static const std::vector<Setting> table{
      {"cfg", {"--cfg"}, refused, own, FIELD(job.model)},
      {"weights", {"--weights"}, refused, own, FIELD(job.weights)},
      {"dialect", {"--dialect"}, refused, own, {dialect_name}},
      {"hyp", {"--hyp"}, refused, own, {hyperparameter_file}},
      {"label_smoothing", {"--label-smoothing"}, refused, own, FIELD(job.label_smoothing)},

      {"epochs", {"--epochs"}, fixed, same, FIELD(epochs)},
      {"patience", {"--patience"}, fixed, same, FIELD(patience)},
      {"noval", {"--noval"}, fixed, same, FIELD(validate_last_only)},
      {"batch_size", {"--batch-size"}, fixed, same, FIELD(job.batch_size)},
      {"image_size", {"--img-size"}, fixed, same, FIELD(job.image_size)},
      {"image_shape",
       {"--img-size"},
       fixed,
       same,
       FIELD(job.image_shape),
       "the width and height of --img-size"},
      {"validation_size",
       {"--img-size"},
       fixed,
       same,
       FIELD(job.validation_size),
       "--img-size for validation"},
      {"size_range", {"--multi-scale"}, fixed, same, FIELD(job.multi_scale), "the sizes of --multi-scale"},
      {"rect", {"--rect"}, fixed, same, FIELD(job.rectangular)},
      {"image_weights", {"--image-weights"}, fixed, same, FIELD(job.image_weights)},
      {"quad", {"--quad"}, fixed, same, FIELD(job.quad)},
      {"single_cls", {"--single-cls"}, fixed, same, FIELD(job.single_class)},
      {"close_mosaic", {"--close-mosaic"}, fixed, same, FIELD(job.close_mosaic)},
      {"freeze", {"--freeze"}, fixed, same, FIELD(job.frozen)},
      {"optimizer", {"--optimizer", "--adam"}, fixed, same, FIELD(job.optimizer)},
      {"cos_lr", {"--cos-lr", "--linear-lr"}, fixed, same, FIELD(job.cosine_schedule)},
      {keep_priors_setting.key, {keep_priors_setting.flag}, fixed, same, FIELD(job.keeps_priors)},
      {"sync_bn", {"--sync-bn"}, fixed, same, FIELD(job.sharding.synchronizes)},
      {"seed", {"--seed"}, fixed, same, FIELD(job.seed)},

      {"precision", {"--precision"}, changeable, same, FIELD(job.precision)},
      {"nosave", {"--nosave"}, changeable, same, FIELD(save_last_only)},
      {"cuda_graphs",
       {"--no-cuda-graphs"},
       changeable,
       same,
       FIELD(replay),
       "the use of CUDA graphs (--no-cuda-graphs)"},
      {"data", {"--data"}, changeable, own, FIELD(data)},
      {"save_period", {"--save-period"}, changeable, own, FIELD(save_period)},
      {"noplots", {"--noplots"}, changeable, own, FIELD(skips_plots)},
      {"cache_images", {"--cache-images"}, changeable, own, FIELD(job.image_caching)},
      {"memory_limit", {"--memory-limit"}, changeable, own, FIELD(job.memory_limit)},
      {"workers", {"--workers"}, changeable, own, FIELD(job.workers)},
      {"device", {"--device"}, changeable, own, FIELD(hardware.device)},
      {"nproc_per_node", {"--nproc-per-node"}, changeable, own, FIELD(hardware.processes)},
      {"threads", {"--threads"}, changeable, own, FIELD(hardware.threads)},
      {"autotune", {"--autotune"}, changeable, own, FIELD(hardware.autotune)},
      {"hang_timeout", {"--hang-timeout"}, changeable, own, FIELD(hardware.hang_timeout)},
  };
  return table;
}

#undef FIELD

/// With every default that decides the result filled in, so that a later yoke's defaults cannot change the
/// run.
TrainOptions settled(TrainOptions options, const Job& job) {
  const Recipe& recipe = recipe_of(job.model().dialect());
  const std::vector<int> sizes = job.sampling().sizes;
  // The job's count is capped by the cores of this machine.
  const int workers = options.job.workers;
  JobOptions& used = options.job = job.options();
  used.workers = workers;
  used.precision = job.model().dtype();
  used.optimizer = job.optimizer();
  used.validation_size = job.validation_size();
  used.multi_scale = {sizes.front(), sizes.back()};
  used.cosine_schedule = used.cosine_schedule.value_or(recipe.cosine_schedule);
  used.close_mosaic = used.close_mosaic.value_or(recipe.close_mosaic);
  options.data = fs::absolute(options.data);
  return options;
}

/// What a run of checkpoint format 1 had, where it did not store it.
Json format_1_settings() {
  return {{"patience", 0},           {"image_weights", false}, {"image_shape", {0, 0}},
          {"freeze", Json::array()}, {"optimizer", "SGD"},     {"quad", false},
          {"single_cls", false},     {"close_mosaic", 0},      {"cos_lr", nullptr}};
}

}  // namespace

std::string json_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json settings_record(const TrainOptions& options, const Job& job, const Json* earlier) {
  const TrainOptions used = settled(options, job);
  Json record{{"hyperparameters", job.hyperparameters().to_yaml()}};
  for (const Setting& setting : settings_table()) {
    const bool is_inherited = earlier != nullptr && setting.on_resume == OnResume::refused;
    record[setting.key] = is_inherited ? earlier->value(setting.key, Json()) : setting.field.get(used);
  }
  return record;
}

void restore_settings(Json record, TrainOptions& options) {
  const Json older = format_1_settings();
  record.insert(older.begin(), older.end());
  // A count of ranks belongs to the devices that it was given with.
  if (options.given.contains("--device") && record.value("device", "") != options.hardware.device)
    record.erase("nproc_per_node");
  for (const Setting& setting : settings_table()) {
    const auto flag =
        std::ranges::find_if(setting.flags, [&](const auto& one) { return options.given.contains(one); });
    const bool is_stored = record.contains(setting.key);
    if (flag == setting.flags.end()) {
      if (is_stored && setting.on_resume != OnResume::refused)
        setting.field.set(record[setting.key], options);
    } else if (setting.on_resume == OnResume::refused) {
      refuse("{} cannot go with --resume, which keeps the run's own settings", *flag);
    } else if (setting.on_resume == OnResume::fixed && is_stored) {
      require(record[setting.key] == setting.field.get(options),
              "{} cannot be changed by --resume, which keeps the run's own settings ({}: {}); leave it out",
              *flag, setting.key, json_text(record[setting.key]));
    }
  }
  options.job.hyperparameters =
      NamedText{options.job.weights, record.at("hyperparameters").get<std::string>()};
}

std::map<std::string, std::string> comparable_settings(const TrainOptions& options, const Job& job) {
  const auto contents = [](uint64_t digest) {
    return fmt::format("contents with the digest {:016x}", digest);
  };
  std::map<std::string, std::string> settings{
      {"--cfg", contents(digest_of(job.model().file().portable_source().text))},
      {"--weights", contents(job.start_digest())}};
  const Json record = settings_record(options, job);
  for (const Setting& setting : settings_table()) {
    if (setting.ranks == Ranks::same) settings[setting.name()] = json_text(record[setting.key]);
  }
  for (const auto& entry : YAML::Load(job.hyperparameters().to_yaml()))
    settings["the hyperparameter " + entry.first.Scalar()] = entry.second.Scalar();
  return settings;
}

std::string settings_yaml(Json record, const Job& job, const Device& device) {
  const JobOptions& used = job.options();
  for (const char* key : {"hyperparameters", "image_size", "validation_size", "size_range"})
    record.erase(key);
  if (used.image_shape.first == 0) record.erase("image_shape");
  record.update({{"data", fs::path(record["data"].get<std::string>()).lexically_normal().string()},
                 {"img_size", {used.image_size, job.validation_size()}},
                 {"training_sizes", job.sampling().sizes},
                 {"workers", used.workers},
                 {"device", device.name()},
                 {"ranks", used.sharding.ranks}});
  // JSON values are YAML too.
  std::string text;
  for (const auto& [key, value] : record.items()) text += fmt::format("{}: {}\n", key, json_text(value));
  return text;
}

}  // namespace yoke
