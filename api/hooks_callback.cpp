#include "api/hooks_callback.h"

namespace yoke::api {
namespace {

NamedValues named_losses(const std::vector<NamedLoss>& terms) {
  NamedValues values;
  for (const NamedLoss& term : terms) values[term.name] = term.value;
  return values;
}

}  // namespace

NamedValues named_values(const MetricValues& scores) {
  NamedValues values;
  for (const MetricValue& score : scores) values[score.name] = score.value;
  return values;
}

TrainResult train_result(const TrainSummary& summary) {
  return {.folder = summary.folder,
          .weights = summary.folder / best_weights,
          .epochs = summary.epochs,
          .scores = named_values(summary.best),
          .seconds = summary.seconds};
}

template <class Argument>
void HooksCallback::call(const std::function<void(const Argument&)>& hook, const Argument& argument) {
  try {
    if (hook) hook(argument);
  } catch (...) {
    if (!thrown_) thrown_ = std::current_exception();
    throw;
  }
}

void HooksCallback::on_start(const StartEvent& event) {
  call(hooks_.on_start, event.folder.path());
}

void HooksCallback::on_batch(const BatchEvent& event) {
  call(hooks_.on_batch,
       BatchReport{event.epoch, event.batches_done, event.batches_per_epoch, named_losses(event.loss)});
}

void HooksCallback::on_epoch(const EpochEvent& event) {
  EpochReport report{event.epoch, named_losses(event.loss), {}};
  if (event.validation != nullptr) report.scores = named_values(event.validation->metrics.values);
  call(hooks_.on_epoch, report);
}

void HooksCallback::on_checkpoint(const CheckpointEvent& event) {
  call(hooks_.on_checkpoint, event.path);
}

void HooksCallback::on_end(const EndEvent& event) {
  call(hooks_.on_end, train_result(event.summary));
}

}  // namespace yoke::api
