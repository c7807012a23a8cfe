#include "train/settings_record.h"

#include <nlohmann/json.hpp>

#include "train/config/settings.h"

namespace yoke {
namespace {

/// The config with every default that decides the result filled in, so that a later yoke's defaults cannot
/// change a run that it resumes.
TrainConfig with_defaults_filled_in(const Setup& setup) {
  const Recipe& recipe = setup.recipe();
  TrainConfig config = setup.config;
  config.precision = setup.model().dtype();
  config.optimizer = setup.optimizer();
  config.validation_size = setup.validation_size();
  config.multi_scale = {setup.training_sizes.front(), setup.training_sizes.back()};
  config.cosine_schedule = config.cosine_schedule.value_or(recipe.cosine_schedule);
  config.close_mosaic = config.close_mosaic.value_or(recipe.close_mosaic);
  if (config.scoring_family == nullptr) config.scoring_family = &setup.model().dialect();
  config.data = fs::absolute(config.data);
  return config;
}

/// The settings that checkpoint format 1 did not store, with the values that its runs had.
nlohmann::json format_1_settings() {
  return {{"patience", 0},      {"image_weights", false}, {"image_shape", {0, 0}},
          {"optimizer", "SGD"}, {"quad", false},          {"single_cls", false},
          {"close_mosaic", 0},  {"cos_lr", nullptr},      {"freeze", nlohmann::json::array()}};
}

/// The same for 0.2.0, which scored every family as YOLOv5 does.
nlohmann::json format_2_settings() {
  const nlohmann::json none = nlohmann::json::array();
  return {{"score_as", "yolov5"}, {"conf_thres", nullptr}, {"iou_thres", nullptr},
          {"max_det", nullptr},   {"agnostic_nms", false}, {"split", "val"},
          {"classes", none},      {"fraction", {1, 1, 1}}, {"nbs", 64},
          {"size_variation", 0},  {"cls_remap", true},     {"freeze_modules", none},
          {"nms_free", false},    {"tile", nullptr},       {"add_classes", false}};
}

[[noreturn]] void refuse_with_resume(const std::string& name) {
  refuse("{} cannot go with --resume, which keeps the run's own settings", name);
}

void restore_field(const Setting& setting, const StoredField& field, const nlohmann::json& record,
                   TrainConfig& config) {
  const Setting* given = given_as(config, setting.name);
  if (setting.on_resume == OnResume::refused) {
    if (given != nullptr) refuse_with_resume(given->flag());
    return;
  }
  if (!record.contains(field.key)) return;
  const nlohmann::json& stored = record[field.key];
  if (given == nullptr) return field.load(stored, config);
  require(setting.on_resume == OnResume::changeable || stored == field.save(config),
          "{} cannot be changed by --resume, which keeps the run's own settings ({}: {}); leave it out",
          given->flag(), field.key, json_text(stored));
}

}  // namespace

std::string json_text(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

nlohmann::json settings_record(const Setup& setup, const nlohmann::json* earlier) {
  const TrainConfig config = with_defaults_filled_in(setup);
  nlohmann::json record{{"hyperparameters", setup.hyperparameters.to_yaml()}};
  for (const Setting& setting : settings_table()) {
    // A resumed run's --weights is its checkpoint. The record goes on naming the files that the run began
    // with.
    const bool is_inherited = earlier != nullptr && setting.on_resume == OnResume::refused;
    for (const StoredField& field : setting.stored_fields())
      record[field.key] = is_inherited ? earlier->value(field.key, nlohmann::json()) : field.save(config);
  }
  return record;
}

void restore_settings(nlohmann::json record, TrainConfig& config) {
  for (const nlohmann::json& older : {format_1_settings(), format_2_settings()})
    record.insert(older.begin(), older.end());
  // A fraction that is given again is compared with the run's fraction, and not with the sizes that it gave.
  if (config.given.contains("multi_scale") && !config.multi_scale)
    find_setting("multi_scale")->value.field.load(record.at("size_range"), config);
  // `--optimizer auto` stands for the choice that the run has made.
  if (!config.optimizer) config.given.erase("optimizer");
  // A count of ranks belongs to the devices that it was given with.
  if (config.given.contains("device") && record.value("device", "") != config.device)
    record.erase("nproc_per_node");
  for (const Setting& setting : settings_table()) {
    for (const StoredField& field : setting.stored_fields()) restore_field(setting, field, record, config);
  }
  config.hyperparameter_file = NamedText{config.weights, record.at("hyperparameters").get<std::string>()};
}

std::map<std::string, std::string> comparable_settings(const Setup& setup, uint64_t weights_digest) {
  const auto contents = [](uint64_t digest) {
    return fmt::format("contents with the digest {:016x}", digest);
  };
  std::map<std::string, std::string> settings{
      {"--cfg", contents(digest_of(setup.model().file().portable_source().text))},
      {"--weights", contents(weights_digest)}};
  const TrainConfig config = with_defaults_filled_in(setup);
  for (const Setting& setting : settings_table()) {
    if (setting.on_resume != OnResume::fixed && !setting.is_same_on_all_ranks) continue;
    for (const StoredField& field : setting.stored_fields())
      settings[field.label] = json_text(field.save(config));
  }
  for (const auto& entry : YAML::Load(setup.hyperparameters.to_yaml()))
    settings["the hyperparameter " + entry.first.Scalar()] = YAML::Dump(entry.second);
  return settings;
}

std::string settings_yaml(nlohmann::json record, const Setup& setup, const std::string& device_name) {
  // opt.yaml shows the sizes as upstream does, and what the run found on this machine.
  for (const char* key : {"hyperparameters", "image_size", "validation_size", "size_range"})
    record.erase(key);
  if (setup.config.image_shape.first == 0) record.erase("image_shape");
  record.update({{"data", fs::path(record["data"].get<std::string>()).lexically_normal().string()},
                 {"img_size", {setup.config.image_size, setup.validation_size()}},
                 {"training_sizes", setup.training_sizes},
                 {"workers", setup.workers},
                 {"device", device_name},
                 {"device_flag", setup.config.device},
                 {"ranks", setup.sharding.ranks}});
  // JSON values are YAML too.
  std::string text;
  for (const auto& [key, value] : record.items()) text += fmt::format("{}: {}\n", key, json_text(value));
  return text;
}

}  // namespace yoke
