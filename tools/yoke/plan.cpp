#include "api/flags/setting_flags.h"
#include "api/planning.h"
#include "engine/gpu_cards.h"
#include "tools/yoke/commands.h"
#include "tools/yoke/ranks.h"

namespace yoke {
namespace {

struct PlanFlags : PlanningOptions {
  RankFlags ranks;
};

}  // namespace

void add_plan(CLI::App& command) {
  const auto flags = std::make_shared<PlanFlags>();
  flags->config.project.clear();
  add_setting_flags(command, flags->config, Command::plan);
  command.get_option("--data")->description("A data.yaml, read only for its number of classes");
  command.get_option("--project")->description("The folder that --picture is relative to");
  flags->ranks.add_to(command);
  std::vector<std::string> cards;
  for (const GpuCard& card : gpu_cards()) cards.emplace_back(card.key);
  begin_group(command, "The plan");
  command.add_option("--gpu", flags->gpu, "Plan for this card, instead of a device that is present")
      ->check(CLI::IsMember(cards));
  command.add_option("--picture", flags->picture, "Draw the largest size's arena over time into this .png");
  command.footer("Example: yoke plan --cfg yolov7-w6 --img 1280 --batch-size 8 --gpu 2080ti");
  set_action(command, [flags] {
    flags->machines = flags->ranks.options.machines.value_or(1);
    return run_planning(*flags);
  });
  // So that a training command can be planned by changing only its first word.
  refuse_flag(command, "--resume", "plan takes a run's own flags, which are in its opt.yaml");
  accept_other_settings(command, flags->config);
}

}  // namespace yoke
