#include "train/config/settings.h"

#include <nlohmann/json.hpp>

#include "tests/support/testing.h"
#include "train/job.h"
#include "train/settings_record.h"

namespace yoke {
namespace {

TrainConfig config_from(const std::vector<std::pair<std::string, std::string>>& settings) {
  TrainConfig config;
  for (const auto& [name, text] : settings) set(config, name, text);
  return config;
}

TEST_CASE("a setting is set by any of its names, from text") {
  const TrainConfig config = config_from({{"batch", "-1"},
                                          {"close-mosaic", "3"},
                                          {"imgsz", "[96x64, 128]"},
                                          {"freeze", "1,2 5"},
                                          {"multi_scale", ""},
                                          {"data", "my data, new/data.yaml"},
                                          {"rect", "True"},
                                          {"no_cuda_graphs", "true"},
                                          {"optimizer", "adamw"},
                                          {"memory_limit", "2 MB"}});
  CHECK(config.batch_size == -1);
  CHECK(config.close_mosaic == 3);
  CHECK(config.image_shape == std::pair(96, 64));
  CHECK(config.validation_size == 128);
  CHECK(config.frozen == std::vector{1, 2, 5});
  CHECK(config.multi_scale == std::pair(0.5, 1.5));
  CHECK(config.data == "my data, new/data.yaml");
  CHECK(config.rectangular);
  CHECK(!config.cuda_graphs);
  CHECK(config.optimizer == Optimizer::adamw);
  CHECK(config.memory_limit == size_t{2000000});
}

TEST_CASE("a wrong setting is refused by name") {
  check_refused([] { config_from({{"epohcs", "3"}}); }, {"epohcs", "'epochs'"});
  check_refused([] { config_from({{"lr00", "3"}}); }, {"'lr0'"});
  check_refused([] { config_from({{"epochs", "3.5"}}); }, {"--epochs", "whole number", "3.5"});
  check_refused([] { config_from({{"label_smoothing", "nan"}}); }, {"--label-smoothing"});
  check_refused([] { config_from({{"rect", "perhaps"}}); }, {"--rect", "true or false"});
  check_refused([] { config_from({{"img", ""}}); }, {"--img-size"});
  check_refused([] { config_from({{"cos_lr", "1"}, {"linear_lr", "1"}}); }, {"--linear-lr", "--cos-lr"});
  check_refused(
      [] {
        load_setup(config_from({{"cfg", "yolov7-tiny"}, {"lr0", "fast"}}), 2, cpu());
      },
      {"the settings: lr0", "fast"});
}

TEST_CASE("no two rows share a name or a stored key") {
  std::multiset<std::string> names;
  std::multiset<std::string> keys;
  for (const Setting& setting : settings_table()) {
    names.insert(setting.name);
    names.insert(setting.aliases.begin(), setting.aliases.end());
    for (const StoredField& field : setting.stored_fields()) keys.insert(field.key);
  }
  for (const std::string& name : names) CHECK(names.count(name) == 1);
  for (const std::string& key : keys) CHECK(keys.count(key) == 1);
}

TEST_CASE("hyperparameters that are set by name override the file, and not a resumed run") {
  TrainConfig config =
      config_from({{"cfg", "yolov7-tiny"}, {"data", "data.yaml"}, {"lr0", "0.002"}, {"giou", "0.25"}});
  config.hyperparameter_file = NamedText{"hyp.yaml", "lr0: 0.5\nlrf: 0.75"};
  const Setup setup = load_setup(config, 2, cpu()).setup;
  CHECK(setup.hyperparameters.lr0 == 0.002);
  CHECK(setup.hyperparameters.lrf == 0.75);
  CHECK(setup.hyperparameters.head.at("box") == 0.25);
  const auto resume_with = [&](const char* rate) {
    TrainConfig again = config_from({{"lr0", rate}, {"resume", ""}});
    restore_settings(settings_record(setup), again);
    again.model = "yolov7-tiny";
    return load_setup(again, 2, cpu()).setup.hyperparameters.lr0;
  };
  CHECK(resume_with("2e-3") == 0.002);
  check_refused([&] { resume_with("0.1"); }, {"lr0", "--resume"});
}

TEST_CASE("resolve picks the optimiser by the run's length, and leaves its setup as it was") {
  const Split images(640, Example{{}, 1, 1, {}});
  Setup setup =
      load_setup(config_from({{"cfg", "yolov8n"}, {"img", "32"}, {"epochs", "1000"}}), 6, cpu()).setup;
  const Job short_run = resolve(setup, DatasetStatistics::of(images, images), cpu());
  CHECK(short_run.workload.optimizer == Optimizer::adamw);
  CHECK(short_run.hyperparameters.lr0 == 0.001);
  CHECK(short_run.config.close_mosaic == 10);
  setup.config.epochs = 1001;
  const Job long_run = resolve(setup, DatasetStatistics::of(images, images), cpu());
  CHECK(long_run.workload.optimizer == Optimizer::musgd);
  CHECK(long_run.hyperparameters.lr0 == 0.01);
}

}  // namespace
}  // namespace yoke
