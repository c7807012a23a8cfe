#include "tools/yoke/flags.h"

#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <cstdio>

#include "engine/plugins.h"
#include "tools/yoke/setting_flags.h"
#include "tools/yoke/usage.h"

namespace yoke {

void DeviceFlags::add_to(CLI::App& command) {
  add_setting_flag(command, "device", [this](const TrainConfig& given) { device = given.device; });
  add_setting_flag(command, "threads", [this](const TrainConfig& given) { threads = given.threads; });
  begin_group(command, "Device");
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

void set_action(CLI::App& command, std::function<Json()> run) {
  begin_group(command, "Options");
  command
      .add_option_function<std::string>("--plugin", load_plugin,
                                        "Load ops and modules from this library; may be repeated")
      ->trigger_on_parse();
  const CLI::Option* json =
      command.add_flag("--json")->description("Print the result as one JSON object on standard output");
  command.callback([json, run = std::move(run)] {
    const Json result = run();
    if (result.is_null()) return;
    if (*json) std::puts(result.dump(-1, ' ', false, Json::error_handler_t::replace).c_str());
    ensure(result.value("passed", true), "a check failed");
    require(!result.contains("cut_off") || result["cut_off"].empty(),
            "a video is cut off or damaged, so its results are incomplete");
  });
}

}  // namespace yoke
