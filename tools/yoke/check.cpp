#include "api/dataset_check.h"
#include "api/flags/setting_flags.h"
#include "tools/yoke/commands.h"

namespace yoke {
namespace {

struct CheckFlags {
  TrainConfig config;
  int samples = 0;
};

}  // namespace

void add_check(CLI::App& command) {
  const auto flags = std::make_shared<CheckFlags>();
  flags->config.project = default_check_project;
  add_setting_flags(command, flags->config, Command::check);
  command.get_option("--data")->required();
  begin_group(command, "Data");
  command
      .add_option("--samples", flags->samples,
                  "Also measure this many augmented samples, and the loader's speed")
      ->check(CLI::Range(0, 1000000));
  add_setting_flag(command, "threads",
                   [flags](const TrainConfig& given) {
                     // Loading images is all that this command computes.
                     if (!flags->config.given.contains("workers")) flags->config.workers = given.threads;
                   })
      ->group("Data")
      ->description("The same as --workers");
  accept_flag(command, "--device", 1);
  command.footer("Example: yoke check --data data.yaml --cfg yolov7-tiny --img 640");
  set_action(command, [flags] { return check_dataset(flags->config, flags->samples); });
}

}  // namespace yoke
