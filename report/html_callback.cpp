#include <climits>
#include <future>

#include "engine/host_memory.h"
#include "engine/session_context.h"
#include "report/callbacks.h"
#include "report/charts.h"
#include "report/pictures.h"
#include "report/report_writer.h"
#include "report/tensorboard_callback.h"
#include "tasks/task.h"
#include "train/run_files.h"

namespace yoke {
namespace {

/// Pango with its fonts, and the chart or page that is being drawn.
constexpr size_t font_and_chart_bytes = 8 << 20;

/// It draws on a thread of its own, one request at a time, so that drawing does not hold up training.
class HtmlCallback : public TrainCallback {
 public:
  HtmlCallback(int batch_size, std::shared_ptr<TensorBoardCallback> tensorboard)
      : sheet_bytes_(batch_sheet_bytes(batch_size > 0 ? batch_size : INT_MAX)),
        tensorboard_(std::move(tensorboard)) {}

  size_t memory_needed() const override { return font_and_chart_bytes + sheet_bytes_; }

  void on_start(const StartEvent& event) override {
    job_ = &event.job;
    step_ = event.epochs_done;
    failures_ = {};
    const auto show_in_tensorboard = [this](const std::string& name, cv::Size size,
                                            const std::string& bytes) {
      if (tensorboard_) tensorboard_->add_picture(name, step_, size.width, size.height, bytes);
    };
    writer_.emplace(event.folder, task(), event.data.names, event.data.validation, show_in_tensorboard);
    in_background([this, &training = event.data.training] { writer_->chart_labels(training); });
  }

  void on_batch(const BatchEvent& event) override {
    const int64_t index = int64_t{event.epoch - 1} * event.batches_per_epoch + event.batches_done - 1;
    if (index >= batches_drawn) return;
    wait();
    step_ = event.epoch - 1;
    // The batch is the loader's, and may be far larger than its picture. So it is drawn here, and not copied.
    in_background([this, index, sheet = batch_sheet(task(), event.batch, writer_->picture_names())] {
      writer_->save_picture(batch_picture_name(index), sheet);
    });
  }

  void on_epoch(const EpochEvent& event) override {
    if (!event.are_results_stored) return;
    std::optional<EvalResult> result;
    if (event.validation != nullptr) result = *event.validation;
    const std::string status =
        fmt::format("{}, after epoch {} of {}.", model_name(), event.epoch, job_->config.epochs);
    in_background(
        [this, status, results = event.results, result = std::move(result)] {
          writer_->write_page(status, charts_of(results), result ? &*result : nullptr);
        },
        true);
  }

  void on_end(const EndEvent& event) override {
    wait();
    step_ = event.summary.epochs - 1;
    writer_->write_all(fmt::format("{}, trained for {} epochs. The scores are those of the best weights.",
                                   model_name(), event.summary.epochs),
                       charts_of(event.results), event.best);
    failures_.throw_first();
  }

  void on_failure() noexcept override { wait(); }

 private:
  const Task& task() const { return task_of(job_->model()); }
  const std::string& model_name() const { return job_->model().file().source.name; }

  std::vector<Figure> charts_of(const std::string& results) const {
    return history_charts(History(results), job_->model().loss_terms(), task().metric_names());
  }

  void wait() {
    if (drawing_.valid()) drawing_.wait();
  }

  void in_background(std::function<void()> work, bool is_written_again = false) {
    wait();
    drawing_ =
        async_in_session(std::launch::async, [this, work = std::move(work), is_written_again]() mutable {
          failures_.attempt(work, is_written_again);
          work = {};
          release_freed_memory();
        });
  }

  size_t sheet_bytes_;
  std::shared_ptr<TensorBoardCallback> tensorboard_;
  const Job* job_ = nullptr;
  // While `drawing_` runs, only its thread touches these three.
  std::optional<ReportWriter> writer_;
  ReportFailures failures_;
  /// TensorBoard's step for the next picture.
  int64_t step_ = 0;
  std::future<void> drawing_;
};

}  // namespace

std::shared_ptr<TrainCallback> html_callback(int batch_size,
                                             std::shared_ptr<TensorBoardCallback> tensorboard) {
  return std::make_shared<HtmlCallback>(batch_size, std::move(tensorboard));
}

}  // namespace yoke
