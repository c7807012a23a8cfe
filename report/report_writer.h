// Writes report.html and the pictures beside it, for `val` and for training.
//
//   write_class_table(folder, result.metrics, names);
//   ReportWriter(folder, task, names, examples).write_all("best.safetensors on the val split.", {}, result);
#pragma once

#include <opencv2/core/mat.hpp>

#include <functional>
#include <map>

#include "engine/io/output_folder.h"
#include "report/figure.h"
#include "tasks/detect/review.h"
#include "tasks/task.h"

namespace yoke {

class Page;

/// Writes per_class.csv, unless the images have no labels.
void write_class_table(OutputFolder& folder, const Metrics& metrics, const std::vector<std::string>& names);

/// One thread at a time may use it.
class ReportWriter {
 public:
  /// The memory that drawing takes: the fonts, and one sheet of images.
  static constexpr size_t memory_needed = 24 << 20;

  /// Gets each picture that is saved: its name without the extension, its size, and the file's bytes.
  using PictureListener =
      std::function<void(const std::string& name, cv::Size size, const std::string& bytes)>;

  /// `folder`, and `scored`, which are the examples that were evaluated, must outlive it.
  ReportWriter(OutputFolder& folder, const Task& task, std::vector<std::string> names, const Split& scored,
               PictureListener on_picture = {});

  /// The class names for pictures, which can use only this machine's fonts. The page uses its reader's.
  const std::vector<std::string>& picture_names();
  void save_picture(const std::string& name, const cv::Mat& image);
  /// Writes labels.png. Later pages show the same charts.
  void chart_labels(const Split& training);

  /// `status` is the line under the title, and `history` the charts by epoch. `result` may be null. Only
  /// the final page has large images at their full size, since the others are written after every epoch.
  void write_page(const std::string& status, const std::vector<Figure>& history, const EvalResult* result,
                  bool is_final = false);
  /// Writes the page and every picture.
  void write_all(const std::string& status, const std::vector<Figure>& history, const EvalResult& result);

 private:
  void add_worst_images(Page& page, const EvalResult& result, const Review& review, bool is_final);
  void write_pictures(const std::vector<Figure>& history, const EvalResult& result);

  OutputFolder& folder_;
  const Task& task_;
  std::vector<std::string> names_, picture_names_;
  const Split& scored_;
  PictureListener on_picture_;
  std::vector<Figure> label_charts_;
  /// JPEG files of the last page's examples, by their index. Most are on the next page too.
  std::map<int, std::string> thumbnails_;
};

}  // namespace yoke
