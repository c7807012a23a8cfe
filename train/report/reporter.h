#pragma once

#include <future>
#include <memory>
#include <optional>

#include "data/batch.h"
#include "train/report/tensorboard.h"
#include "train/score/review.h"

namespace yoke {

/// Writes what people look at into a run's folder. It works on a thread of its own, one request at a time,
/// and what it cannot write is a warning, so that it never holds up or ends a run.
class Reporter {
 public:
  /// How many of a run's first batches are drawn.
  static constexpr int batches_shown = 3;
  /// During training: fonts, and one sheet of images.
  static constexpr size_t memory_needed = 24 << 20;

  /// Without `draws`, only the event file and per_class.csv are written. `scored` must outlive it.
  Reporter(fs::path folder, std::vector<std::string> names, const Split& scored, bool draws);
  ~Reporter();

  /// Starts the event file, and charts the labels. `training` must outlive it.
  void begin_training(const Split& training, int first_epoch);
  void show_batch(int64_t index, const Batch& batch);
  /// Logs the last row of `results`, the text of results.csv, and refreshes report.html.
  void end_epoch(std::string status, std::string results, std::optional<Findings> findings);
  /// Writes the last report.html and every picture, and waits for them. `results` may be empty.
  void finish(const std::string& status, const std::string& results, const Findings& findings);

 private:
  struct Desk;

  void start(std::function<void()> work);

  std::unique_ptr<Desk> desk_;
  std::future<void> pending_;
};

}  // namespace yoke
