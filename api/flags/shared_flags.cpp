#include "api/flags/shared_flags.h"

#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <fmt/ranges.h>

#include "api/flags/setting_flags.h"
#include "api/flags/usage.h"
#include "train/config/upstream_paths.h"
#include "train/config/values.h"

namespace yoke {

void DeviceFlags::add_to(CLI::App& command) {
  add_setting_flag(command, "device", [this](const TrainConfig& given) { device = given.device; });
  add_setting_flag(command, "threads", [this](const TrainConfig& given) { threads = given.threads; });
  begin_group(command, "Device");
}

void DeviceFlags::apply_half(const Device& opened, PredictorOptions& options) const {
  if (asks_for_half && !opened.is_host() && !options.precision) options.precision = DType::f16;
}

void add_dialect_flag(CLI::App& command, const Dialect*& dialect) {
  add_setting_flag(command, "dialect", [&dialect](const TrainConfig& given) {
    dialect = given.dialect;
  })->group(command.option_defaults()->get_group());
}

void add_memory_flags(CLI::App& command, std::optional<DType>& precision,
                      std::optional<size_t>& memory_limit) {
  add_setting_flag(command, "precision", [&](const TrainConfig& given) { precision = given.precision; });
  add_setting_flag(command, "memory_limit",
                   [&](const TrainConfig& given) { memory_limit = given.memory_limit; });
  begin_group(command, "Device");
}

void add_size_flag(CLI::App& command, const std::string& meaning,
                   const std::function<void(int width, int height)>& use) {
  const auto read = [use](const Words& words) {
    // The Python trainers put the height first.
    const std::string both = words.size() == 2 ? words[1] + "x" + words[0] : words[0];
    const auto size = setting_values::parse_width_and_height(both);
    require(size.has_value(), "--img-size: expected sides from 1 to {}, as in 640 or 1280x736, not '{:.80}'",
            max_image_size, fmt::format("{}", fmt::join(words, " ")));
    use(size->first, size->second);
  };
  command.add_option_function<Words>("--img-size,--img,--imgsz", read, meaning)
      ->expected(1, 2)
      ->multi_option_policy(CLI::MultiOptionPolicy::Throw)
      ->trigger_on_parse()
      ->type_name("SIZE");
}

void add_workers_flag(CLI::App& command, int& workers) {
  command.add_option("--workers", workers, "The most threads that load images")
      ->default_str(workers < 0 ? "all cores with a GPU, else 8" : std::to_string(workers))
      ->check(CLI::Range(0, 4096));
}

void add_location_flags(CLI::App& command, RunLocation& location) {
  TrainConfig defaults;
  defaults.project = location.project;
  add_setting_flag(
      command, "project", [&](const TrainConfig& given) { location.project = given.project; }, defaults);
  add_setting_flag(command, "name", [&](const TrainConfig& given) { location.name = given.name; });
  add_setting_flag(command, "exist_ok", [&](const TrainConfig& given) { location.reuse = given.exist_ok; });
  begin_group(command, "Results");
}

void follow_upstream_paths(CLI::App& command) {
  for (const auto& [flag, meant_by] : {std::pair{"--data", &data_file_meant_by},
                                       {"--hyp", data_file_meant_by},
                                       {"--cfg", model_file_meant_by},
                                       {"--weights", weights_meant_by},
                                       {"--resume", weights_meant_by}}) {
    CLI::Option* option = command.get_option_no_throw(flag);
    if (option != nullptr && !option->get_group().empty()) option->transform(meant_by);
  }
}

}  // namespace yoke
