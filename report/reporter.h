#pragma once

#include <future>
#include <memory>
#include <optional>

#include "data/batch.h"
#include "engine/io/output_folder.h"
#include "report/tensorboard.h"
#include "tasks/detect/review.h"
#include "tasks/task.h"

namespace yoke {

/// Writes what people look at into a run's folder. It works on a thread of its own, one request at a time,
/// so that it never holds up a run. Nor does it end one: a file that it cannot write is a warning at the
/// time, and an error from `finish`.
class Reporter {
 public:
  /// How many of a run's first batches are drawn.
  static constexpr int batches_shown = 3;
  /// During training: fonts, and one sheet of images.
  static constexpr size_t memory_needed = 24 << 20;

  /// Without `draws`, only the event file and per_class.csv are written. `folder` and `scored` must outlive
  /// it.
  Reporter(OutputFolder& folder, const Task& task, std::vector<std::string> names, const Split& scored,
           bool draws);
  ~Reporter();

  /// Every file that it may write, but the event file, whose name is new each time.
  static std::vector<std::string> file_names(bool draws, bool for_training);

  /// Starts the event file, and charts the labels. `training` must outlive it.
  void begin_training(const Split& training, int first_epoch);
  void show_batch(int64_t index, const Batch& batch);
  /// `row` is the header of results.csv and the epoch's line.
  void log_epoch(std::string row);
  /// `results` is the text of results.csv.
  void refresh_page(std::string status, std::string results, std::optional<EvalResult> eval_result);
  /// Writes the last report.html and every picture, and waits for them. `results` may be empty.
  void finish(const std::string& status, const std::string& results, const EvalResult& eval_result);

 private:
  struct Desk;

  /// A failure does not count if the file `is_written_again` at the end.
  void start(std::function<void()> work, bool is_written_again = false);

  std::unique_ptr<Desk> desk_;
  std::future<void> pending_;
};

}  // namespace yoke
