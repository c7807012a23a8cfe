#include "api/flags/setting_flags.h"
#include "api/training.h"
#include "tools/yoke/commands.h"
#include "tools/yoke/python_caller.h"
#include "tools/yoke/ranks.h"
#include "tools/yoke/score_entries.h"

namespace yoke {
namespace {

struct TrainFlags {
  TrainConfig config;
  RankFlags ranks;
};

Json training_result(const TrainSummary& summary) {
  const bool is_search = summary.generations > 0;
  Json result{{"task", summary.task}, {"save_dir", summary.folder.string()}};
  result[is_search ? "generations" : "epochs"] = is_search ? summary.generations : summary.epochs;
  add_scores(result, summary.best);
  if (is_search) return result;
  for (const NamedLoss& term : summary.loss) result["loss"][term.name] = term.value;
  result.update({{"seconds", summary.seconds},
                 {"images_per_second", summary.images_per_second},
                 {"peak_bytes", summary.peak_bytes},
                 {"planned_bytes", summary.planned_bytes}});
  return result;
}

}  // namespace

void add_train(CLI::App& command) {
  const auto flags = std::make_shared<TrainFlags>();
  add_setting_flags(command, flags->config, Command::train);
  flags->ranks.add_to(command);
  accept_flag(command, "--v5-metric");
  for (const char* name : {"--entity", "--bucket", "--upload_dataset", "--bbox_interval", "--artifact_alias"})
    refuse_flag(command, name, "it is for a hosted service, which yoke does not use");
  refuse_flag(command, "--resume_evolve",
              "--evolve --resume goes on with the search in the folder of --name");
  refuse_flag(command, "--evolve_population", "--evolve starts from the hyperparameters of --hyp");
  for (const char* name : {"--ndjson-console", "--ndjson-file"})
    refuse_flag(command, name, "a run writes each epoch's scores to results.csv");
  command.footer(
      "Example: yoke train --cfg yolov7-tiny --hyp hyp.scratch.tiny --data data.yaml --img 640 --batch-size "
      "16");
  set_action(command, [flags] {
    const PreparedRun run = prepare_run(flags->config);
    return flags->ranks.run(run.config, [&](Session& session) {
      return training_result(run_training(run, session, caller_callbacks()));
    });
  });
}

}  // namespace yoke
