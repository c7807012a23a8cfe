#include "report/reporter.h"

#include <algorithm>
#include <cmath>

#include "engine/host_memory.h"
#include "engine/io/console.h"
#include "engine/io/quoting.h"
#include "engine/session_context.h"
#include "report/charts.h"
#include "report/page.h"
#include "report/pictures.h"

namespace yoke {
namespace {

constexpr double chart_scale = 1.5;
constexpr size_t max_picture_bytes = 64 << 20;

std::string class_table(const Metrics& metrics, const std::vector<std::string>& names) {
  std::string csv = "class,name,boxes,precision,recall,mAP_0.5,mAP_0.5:0.95\n";
  for (size_t id = 0; id < names.size(); ++id) {
    const Score& score = metrics.classes[id];
    if (score.boxes == 0) continue;
    csv += fmt::format("{},{},{},{:.5g},{:.5g},{:.5g},{:.5g}\n", id, csv_cell(names[id]), score.boxes,
                       score.precision, score.recall, score.ap50, score.ap);
  }
  return csv;
}

std::string batch_file(int64_t index) {
  return fmt::format("train_batch{}.jpg", index);
}

}  // namespace

/// What only the reporter's thread touches.
struct Reporter::Desk {
  OutputFolder& folder;
  const Task& task;
  std::vector<std::string> names;
  const Split& scored;
  bool draws;
  std::optional<EventFile> events = {};
  int64_t epoch = 0;
  std::vector<Figure> labels = {};
  /// As JPEG, of the examples in the last report; most are in the next one too.
  std::map<int, std::string> thumbnails = {};
  std::vector<std::string> drawn_names = {};
  std::string first_failure = {};

  /// Pictures can use only the fonts of this machine, and the page those of its reader's.
  const std::vector<std::string>& picture_names() {
    if (drawn_names.empty()) drawn_names = drawable_names(names);
    return drawn_names;
  }

  void save(const std::string& name, const cv::Mat& image) {
    const std::string encoded = encode_picture(name, image);
    folder.write(name, encoded);
    if (events) events->add_image(fs::path(name).stem(), epoch, image.cols, image.rows, encoded);
  }

  void log_last_row(const History& results) {
    const size_t row = results.rows.size() - 1;
    epoch = std::llround(results.at(row, "epoch"));
    for (const std::string& column : results.columns) {
      const double value = results.at(row, column);
      if (column != "epoch" && !std::isnan(value)) events->add_scalar(column, epoch, value);
    }
  }

  void add_worst(Page& page, const EvalResult& eval_result, const Review& review) {
    page.section(
        "The worst images",
        review.worst.empty()
            ? "No image has a mistake."
            : fmt::format("By their mistakes at confidence {}. Green is right, red is false or of the "
                          "wrong class, and dashed yellow is a label that was missed.",
                          review_confidence));
    std::erase_if(thumbnails,
                  [&](const auto& kept) { return std::ranges::count(review.worst, kept.first) == 0; });
    for (const int index : review.worst) {
      const Example& example = scored[index];
      std::string& jpeg = thumbnails[index];
      const int side = std::min(Page::thumbnail_side, std::max(example.width, example.height));
      if (jpeg.empty()) jpeg = encode_picture("thumbnail.jpg", thumbnail(example, side));
      page.add_mistakes(example, jpeg, eval_result.confident[index], names);
    }
  }

  void write_page(const std::string& status, const History& results, const EvalResult* eval_result) {
    Page page(folder.path().filename(), status);
    if (eval_result != nullptr) page.add_headline(eval_result->metrics.overall);
    if (!results.rows.empty()) {
      page.section("Training");
      for (const Figure& figure : history_charts(results)) page.add_figure(figure);
    }
    if (eval_result != nullptr) {
      const Metrics& metrics = eval_result->metrics;
      const Review review(scored, *eval_result);
      page.section("Classes",
                   fmt::format("{} boxes in {} images. Precision and recall are at confidence {:.3f}, "
                               "where the mean F1 is best.",
                               metrics.overall.boxes, metrics.images, metrics.confidence));
      page.add_class_table(metrics, names);
      page.add_figure(confusion_chart(review, names));
      page.section("Curves");
      for (const auto& chart : curve_charts(metrics, names)) page.add_figure(chart.second);
      add_worst(page, *eval_result, review);
    }
    if (!labels.empty()) {
      page.section("Training data", "The labels, and the first batch as the network saw it.");
      for (const Figure& figure : labels) page.add_figure(figure);
      // From its file, since a resumed run does not see that batch.
      const fs::path batch = folder.path() / batch_file(0);
      if (exists(batch)) page.add_jpeg(read_file(batch, max_picture_bytes), "The first training batch");
    }
    folder.write("report.html", page.finish());
  }

  void write_pictures(const History& results, const EvalResult& eval_result) {
    const ExampleSheets sheets = example_sheets(task, scored, eval_result.confident, picture_names());
    save("predictions.jpg", sheets.predictions);
    save("val_labels.jpg", sheets.labels);
    if (!results.rows.empty()) save("results.png", rasterize(tiled(history_charts(results), 3), chart_scale));
    if (eval_result.metrics.curves.empty()) return;
    for (const auto& [stem, figure] : curve_charts(eval_result.metrics, picture_names())) {
      save(stem + ".png", rasterize(figure, chart_scale));
    }
    save("confusion_matrix.png",
         rasterize(confusion_chart({scored, eval_result}, picture_names()), chart_scale));
  }
};

Reporter::Reporter(OutputFolder& folder, const Task& task, std::vector<std::string> names,
                   const Split& scored, bool draws)
    : desk_(std::make_unique<Desk>(Desk{folder, task, std::move(names), scored, draws})) {}

Reporter::~Reporter() = default;

std::vector<std::string> Reporter::file_names(bool draws, bool for_training) {
  std::vector<std::string> names{"per_class.csv"};
  if (!draws) return names;
  names.insert(names.end(), {"report.html", "predictions.jpg", "val_labels.jpg", "confusion_matrix.png",
                             "PR_curve.png", "F1_curve.png", "P_curve.png", "R_curve.png"});
  if (!for_training) return names;
  names.insert(names.end(), {"results.png", "labels.png"});
  for (int batch = 0; batch < batches_shown; ++batch) names.push_back(batch_file(batch));
  return names;
}

void Reporter::start(std::function<void()> work, bool is_written_again) {
  if (pending_.valid()) pending_.get();
  pending_ = async_in_session(std::launch::async,
                              [&desk = *desk_, work = std::move(work), is_written_again]() mutable {
                                try {
                                  work();
                                } catch (const std::exception& error) {
                                  say("Warning: the report is incomplete: {}", error.what());
                                  if (!is_written_again && desk.first_failure.empty())
                                    desk.first_failure = error.what();
                                }
                                work = {};
                                release_freed_memory();
                              });
}

void Reporter::begin_training(const Split& training, int first_epoch) {
  desk_->events.emplace(desk_->folder.path(), first_epoch);
  desk_->epoch = first_epoch;
  if (!desk_->draws) return;
  start([&desk = *desk_, &training] {
    desk.labels = label_charts(training, desk.names);
    desk.save("labels.png", rasterize(tiled(label_charts(training, desk.picture_names()), 3), chart_scale));
  });
}

void Reporter::show_batch(int64_t index, const Batch& batch) {
  if (!desk_->draws || index >= batches_shown) return;
  if (pending_.valid()) pending_.get();
  // The batch is the loader's, and may be far larger than its picture, so it is drawn here and not copied.
  start([&desk = *desk_, index, sheet = batch_sheet(desk_->task, batch, desk_->picture_names())] {
    desk.save(batch_file(index), sheet);
  });
}

void Reporter::log_epoch(std::string row) {
  start([&desk = *desk_, text = std::move(row)] { desk.log_last_row(History(text)); });
}

void Reporter::refresh_page(std::string status, std::string results, std::optional<EvalResult> eval_result) {
  if (!desk_->draws) return;
  start(
      [&desk = *desk_, status = std::move(status), text = std::move(results),
       found = std::move(eval_result)] { desk.write_page(status, History(text), found ? &*found : nullptr); },
      true);
}

void Reporter::finish(const std::string& status, const std::string& results, const EvalResult& eval_result) {
  if (pending_.valid()) pending_.get();
  const History history(results);
  const bool has_labels = eval_result.metrics.overall.boxes > 0;
  if (has_labels) desk_->folder.write("per_class.csv", class_table(eval_result.metrics, desk_->names));
  if (desk_->draws) {
    auto page = async_in_session(std::launch::async, [&] {
      if (has_labels) desk_->write_page(status, history, &eval_result);
    });
    desk_->write_pictures(history, eval_result);
    page.get();
  }
  ensure(desk_->first_failure.empty(), "the report is incomplete: {}", desk_->first_failure);
}

}  // namespace yoke
