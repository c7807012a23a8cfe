#include "report/report_writer.h"

#include <algorithm>

#include "engine/session_context.h"
#include "report/charts.h"
#include "report/csv_cell.h"
#include "report/page.h"
#include "report/pictures.h"
#include "tasks/class_columns.h"
#include "train/run_files.h"

namespace yoke {
namespace {

constexpr double chart_scale = 1.5;
constexpr int chart_columns = 3;
constexpr int interim_side = 640;
constexpr size_t max_picture_bytes = 64 << 20;

}  // namespace

void write_class_table(OutputFolder& folder, const Metrics& metrics, const std::vector<std::string>& names) {
  if (metrics.overall.boxes == 0) return;
  const ClassColumns columns = class_columns(metrics);
  std::string csv = fmt::format("class,name,{}", columns.unit);
  for (const ClassColumn& column : columns.scores) csv += fmt::format(",{}", column.csv);
  for (const Metrics& other : metrics.others)
    csv += fmt::format(",{0}_precision,{0}_recall,{0}_mAP_0.5,{0}_mAP_0.5:0.95", other.group);
  const auto add_cells = [&](const Score& score) {
    for (const ClassColumn& column : columns.scores) csv += fmt::format(",{:.5g}", score.*column.value);
  };
  for (size_t id = 0; id < names.size(); ++id) {
    const Score& score = metrics.classes[id];
    if (score.boxes == 0) continue;
    csv += fmt::format("\n{},{},{}", id, csv_cell(names[id]), score.boxes);
    add_cells(score);
    for (const Metrics& other : metrics.others) add_cells(other.classes[id]);
  }
  folder.write("per_class.csv", csv + "\n");
}

ReportWriter::ReportWriter(OutputFolder& folder, const Task& task, std::vector<std::string> names,
                           const Split& scored, PictureListener on_picture)
    : folder_(folder),
      task_(task),
      names_(std::move(names)),
      scored_(scored),
      on_picture_(std::move(on_picture)) {}

const std::vector<std::string>& ReportWriter::picture_names() {
  if (picture_names_.empty()) picture_names_ = drawable_names(names_);
  return picture_names_;
}

void ReportWriter::save_picture(const std::string& name, const cv::Mat& image) {
  const std::string bytes = encode_picture(name, image);
  folder_.write(name, bytes);
  if (on_picture_) on_picture_(fs::path(name).stem(), image.size(), bytes);
}

void ReportWriter::chart_labels(const Split& training) {
  label_charts_ = label_charts(task_, training, names_);
  save_picture("labels.png",
               rasterize(tiled(label_charts(task_, training, picture_names()), chart_columns), chart_scale));
}

void ReportWriter::write_page(const std::string& status, const std::vector<Figure>& history,
                              const EvalResult* result, bool is_final) {
  Page page(folder_.path().filename(), status);
  if (result != nullptr) page.add_headline(result->metrics.values);
  if (!history.empty()) {
    page.section("Training");
    for (const Figure& figure : history) page.add_figure(figure);
  }
  if (result != nullptr) {
    const Metrics& metrics = result->metrics;
    const Review review(task_, scored_, *result);
    page.section("Classes",
                 !review.has_boxes
                     ? fmt::format("Of {} images.", metrics.images)
                     : fmt::format("{} boxes in {} images. Precision and recall are at confidence {:.3f}, "
                                   "where the mean F1 is best.",
                                   metrics.overall.boxes, metrics.images, metrics.confidence));
    page.add_class_table(metrics, names_);
    page.add_figure(confusion_chart(review, names_));
    if (review.has_boxes) {
      page.section("Curves");
      for (const auto& chart : curve_charts(metrics, names_)) page.add_figure(chart.second);
    }
    for (const Metrics& other : metrics.others) {
      page.section(
          fmt::format("The {} scores", other.group),
          fmt::format(
              "The scores above are of the boxes. Here, precision and recall are at confidence {:.3f}.",
              other.confidence));
      page.add_class_table(other, names_);
      for (const auto& chart : curve_charts(other, names_)) page.add_figure(chart.second);
    }
    add_worst_images(page, *result, review, is_final);
  }
  if (!label_charts_.empty()) {
    page.section("Training data", "The labels, and the first batch as the network saw it.");
    for (const Figure& figure : label_charts_) page.add_figure(figure);
    // The picture is read from its file, since a resumed run does not see that batch.
    const fs::path batch = folder_.path() / batch_picture_name(0);
    if (exists(batch)) page.add_jpeg(read_file(batch, max_picture_bytes), "The first training batch");
  }
  folder_.write("report.html", std::move(page).finish());
}

void ReportWriter::write_all(const std::string& status, const std::vector<Figure>& history,
                             const EvalResult& result) {
  // The page and the pictures change none of the same members, so they are made side by side.
  auto page = async_in_session(std::launch::async, [&] {
    if (result.metrics.overall.boxes > 0) write_page(status, history, &result, true);
  });
  write_pictures(history, result);
  page.get();
}

void ReportWriter::add_worst_images(Page& page, const EvalResult& result, const Review& review,
                                    bool is_final) {
  page.section("The worst images",
               review.worst.empty() ? "No image has a mistake."
               : !review.has_boxes
                   ? "The wrong guesses that the model is surest of. Look here for wrong labels."
                   : fmt::format("By their mistakes at confidence {}. Green is right, red is false or of the "
                                 "wrong class, and dashed yellow is a label that was missed. "
                                 "Click an image to open it at full size, with more of its names.",
                                 review.confidence));
  std::erase_if(thumbnails_,
                [&](const auto& kept) { return std::ranges::count(review.worst, kept.first) == 0; });
  for (const int index : review.worst) {
    const Example& example = scored_[index];
    const auto encoded = [&](int most) {
      return encode_picture("image.jpg",
                            thumbnail(example, std::min(most, std::max(example.width, example.height))));
    };
    if (!is_final && !thumbnails_.contains(index)) thumbnails_[index] = encoded(interim_side);
    const std::string jpeg = is_final ? encoded(Page::largest_side) : thumbnails_[index];
    page.add_mistakes(task_, example, jpeg, result.confident[index], names_);
  }
}

void ReportWriter::write_pictures(const std::vector<Figure>& history, const EvalResult& result) {
  const ExampleSheets sheets = example_sheets(task_, scored_, result.confident, picture_names());
  save_picture("predictions.jpg", sheets.predictions);
  save_picture("val_labels.jpg", sheets.labels);
  if (!history.empty()) save_picture("results.png", rasterize(tiled(history, chart_columns), chart_scale));
  if (!result.metrics.curves.empty()) {
    for (const auto& [stem, figure] : curve_charts(result.metrics, picture_names()))
      save_picture(stem + ".png", rasterize(figure, chart_scale));
  }
  if (result.metrics.overall.boxes == 0) return;
  save_picture("confusion_matrix.png",
               rasterize(confusion_chart({task_, scored_, result}, picture_names()), chart_scale));
}

}  // namespace yoke
