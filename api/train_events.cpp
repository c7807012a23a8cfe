#include "api/train_events.h"

#include <condition_variable>
#include <thread>

#include "api/score_json.h"
#include "engine/session_context.h"
#include "tasks/detect/review.h"

namespace yoke {
namespace {

JsonReport loss_json(const std::vector<NamedLoss>& terms) {
  JsonReport loss = JsonReport::object();
  for (const NamedLoss& term : terms) loss[term.name] = term.value;
  return loss;
}

/// While the returned thread lives, the session counts as making progress.
std::jthread keep_session_active() {
  return std::jthread([context = SessionContext::current()](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any woken;
    const auto is_over = [&] { return stop.stop_requested(); };
    while (context != nullptr && !woken.wait_for(lock, stop, std::chrono::milliseconds(50), is_over))
      context->note_activity();
  });
}

}  // namespace

void TrainEvents::send(const char* name, JsonReport event) {
  event["event"] = name;
  // A callback may take minutes, as for an upload, and the other ranks must not take that for a hang.
  const std::jthread activity = keep_session_active();
  if (send_(json_line(event))) wants_stop_ = true;
}

void TrainEvents::on_start(const StartEvent& event) {
  const Model& model = event.job.model();
  task_ = &task_of(model);
  data_ = &event.data;
  JsonReport loss_names = JsonReport::array();
  for (const LossTerm& term : model.head().loss_terms()) loss_names.push_back(term.name);
  send("start", {{"save_dir", path_json(event.folder.path())},
                 {"names", event.data.names},
                 {"epochs", event.job.config.epochs},
                 {"epochs_done", event.epochs_done},
                 {"batch_size", event.job.config.batch_size},
                 {"loss_names", loss_names},
                 {"device", event.device_name}});
}

void TrainEvents::on_batch(const BatchEvent& event) {
  send("batch", {{"epoch", event.epoch},
                 {"batch", event.batches_done},
                 {"batches", event.batches_per_epoch},
                 {"loss", loss_json(event.loss)}});
}

void TrainEvents::on_checkpoint(const CheckpointEvent& event) {
  constexpr std::array kinds{"best", "last", "periodic"};
  send("checkpoint", {{"path", path_json(event.path)},
                      {"kind", kinds.at(static_cast<size_t>(event.kind))},
                      {"epoch", event.epochs_done}});
}

void TrainEvents::on_epoch(const EpochEvent& event) {
  const std::string_view table = std::string_view(event.results).substr(0, event.results.size() - 1);
  JsonReport json{{"epoch", event.epoch},
                  {"loss", loss_json(event.loss)},
                  {"header", table.substr(0, table.find('\n'))},
                  {"row", table.substr(table.rfind('\n') + 1)}};
  if (event.validation != nullptr) {
    const MetricValues& values = event.validation->metrics.values;
    json.update({{"values", values_json(values)}, {"fitness", values.fitness()}});
  }
  send("epoch", json);
}

void TrainEvents::on_end(const EndEvent& event) {
  const ScoringSummary best{.names = data_->names,
                            .metrics = event.best.metrics,
                            .folder = event.summary.folder,
                            .task = event.summary.task,
                            .confusion = Review(*task_, data_->validation, event.best).confusion};
  send("end", {{"scores", score_json(best)}, {"weights", path_json(event.summary.folder / best_weights)}});
}

void TrainEvents::on_generation(const GenerationEvent& event) {
  send("generation", {{"save_dir", path_json(event.folder.path())},
                      {"is_best", event.best + 1 == std::ssize(event.scores)}});
}

}  // namespace yoke
