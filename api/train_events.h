// Tells another language, or another process, of a training run. Each event is one line of JSON, whose
// "event" is one of these. Epochs and batches count from 1.
//
//   start        save_dir, names, epochs, epochs_done, batch_size, loss_names, device
//   batch        epoch, batch, batches, and the epoch's mean `loss` so far, by name
//   checkpoint   path, kind ("best", "last" or "periodic"), epoch
//   epoch        epoch, loss, the `values` of api/score_json.h and `fitness` if it was validated, and the
//                `header` and newest `row` of results.csv
//   end          the `scores` of the best weights, as in api/score_json.h, and the path of those `weights`
//   generation   in a search, after each generation's own events: its `save_dir`, and whether the newest
//   `is_best`
#pragma once

#include "api/json_report.h"
#include "train/callback.h"

namespace yoke {

class TrainEvents final : public TrainCallback {
 public:
  /// Once `send` has returned true, the run finishes at the end of the epoch.
  explicit TrainEvents(std::function<bool(const std::string& line)> send) : send_(std::move(send)) {}

  bool wants_stop() const override { return wants_stop_; }
  void on_start(const StartEvent& event) override;
  void on_batch(const BatchEvent& event) override;
  void on_checkpoint(const CheckpointEvent& event) override;
  void on_epoch(const EpochEvent& event) override;
  void on_end(const EndEvent& event) override;
  void on_generation(const GenerationEvent& event) override;

 private:
  void send(const char* name, JsonReport event);

  std::function<bool(const std::string&)> send_;
  bool wants_stop_ = false;
  const Task* task_ = nullptr;
  const RunData* data_ = nullptr;
};

}  // namespace yoke
