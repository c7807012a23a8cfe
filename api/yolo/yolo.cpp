#include "api/yolo.h"

#include "api/exporting.h"
#include "api/model_info.h"
#include "api/options.h"
#include "api/score_json.h"
#include "api/train_events.h"
#include "api/training.h"
#include "api/validation.h"
#include "api/yolo/loaded_model.h"
#include "engine/host_memory.h"
#include "train/distributed/distributed_group.h"

namespace yoke::api {
namespace {

LocalRanks ranks_for(const TrainConfig& config) {
  RankOptions options;
  options.processes = local_rank_count(config);
  options.hang_timeout = config.hang_timeout;
  return find_local_ranks(options);
}

/// For work whose messages the caller has had already.
template <class Work>
auto silently(const Work& work) {
  const SessionScope scope(nullptr);
  return work();
}

}  // namespace

Yolo::Yolo(const Arguments& arguments, const Monitor& monitor)
    : implementation_(monitored(monitor, [&] { return std::make_shared<Implementation>(arguments); })) {}

const std::string& Yolo::task() const {
  return implementation_->task();
}

const std::vector<std::string>& Yolo::names() const {
  return implementation_->names();
}

fs::path Yolo::weights() const {
  return implementation_->named().weights;
}

std::string Yolo::val(const Arguments& arguments, const Monitor& monitor) const {
  return monitored(monitor, [&] {
    ValFlags flags = val_flags_of(implementation_->keywords_for("val", arguments), implementation_->named());
    require(!flags.compares(), "split={}: expected train, val or test", flags.task);
    implementation_->drop_kits();
    Session session(flags.device.opener(), {.logger = logger_of(monitor)});
    flags.device.apply_half(session.device(), flags.options.predictor);
    flags.options.counts_confusion = true;
    flags.options.stop = monitor.stop;
    return json_line(score_json(run_validation(flags.options, session)));
  });
}

fs::path Yolo::export_to(const Arguments& arguments, const Monitor& monitor) const {
  return monitored(monitor, [&] {
    const ExportFlags flags =
        export_flags_of(implementation_->keywords_for("export", arguments), implementation_->named());
    run_export(flags.options);
    return flags.options.output;
  });
}

std::string Yolo::info(int image_size, const Monitor& monitor) const {
  return monitored(monitor, [&] {
    const NamedModel named = implementation_->named();
    InfoOptions options;
    options.model = {named.file, named.file.empty() ? nullptr : named.model->dialect};
    options.weights = named.file.empty() ? named.weights : "";
    options.width = options.height = square_size(image_size)->width;
    return json_line(describe_model(options));
  });
}

TrainCommand Yolo::train_command(const Arguments& arguments, const Monitor& monitor) const {
  return monitored(monitor, [&] {
    const ParsedTraining training = training_of(implementation_->keywords_for("train", arguments));
    implementation_->drop_kits();
    // A resumed run has as many ranks as its checkpoint says.
    const PreparedRun run = silently([&] { return prepare_run(training.config); });
    return TrainCommand{training.words, ranks_for(run.config).count};
  });
}

fs::path train(const std::vector<std::string>& words, const Monitor& monitor,
               const std::function<bool(const std::string&)>& on_event) {
  fs::path weights = monitored(monitor, [&] {
    const PreparedRun run = prepare_run(train_config_of(words));
    const LocalRanks ranks = ranks_for(run.config);
    require(ranks.count == 1, "one process is one rank, and this run has {}; start it with the yoke command",
            ranks.count);
    Callbacks callbacks;
    if (on_event) callbacks.push_back(std::make_shared<TrainEvents>(on_event));
    Session session(device_choice_of(run.config).opener(),
                    {.logger = logger_of(monitor), .stop = monitor.stop});
    TrainSummary summary;
    run_as_rank(session, ranks.first, run.config.hang_timeout, [&] {
      summary = run_training(run, session, callbacks);
      summary.folder = session.group().broadcast(summary.folder.string());
    });
    return summary.folder / best_weights;
  });
  release_freed_memory();
  return weights;
}

}  // namespace yoke::api
