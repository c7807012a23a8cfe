#pragma once

#include <mutex>
#include <optional>

#include "report/report_failures.h"
#include "report/tensorboard.h"
#include "train/callback.h"

namespace yoke {

/// Writes each column of results.csv to a TensorBoard event file. Its steps are epochs, counted from 0.
class TensorBoardCallback : public TrainCallback {
 public:
  void on_start(const StartEvent& event) override;
  void on_epoch(const EpochEvent& event) override;
  void on_end(const EndEvent& event) override;

  /// Any thread may call this after `on_start`. `encoded` is a PNG or JPEG file.
  void add_picture(const std::string& tag, int64_t step, int width, int height, const std::string& encoded);

 private:
  std::mutex mutex_;
  std::optional<EventFile> events_;
  ReportFailures failures_;
};

}  // namespace yoke
