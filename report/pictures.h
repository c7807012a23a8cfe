// Images with their boxes, and figures, as pixels. All are BGR.
#pragma once

#include <opencv2/core/mat.hpp>

#include <string>
#include <vector>

#include "data/batch.h"
#include "data/dataset.h"
#include "report/box_style.h"
#include "report/figure.h"
#include "tasks/task.h"

namespace yoke {

/// The names, but for those that no installed font can draw, which become their numbers after a warning.
std::vector<std::string> drawable_names(std::vector<std::string> names);

/// Lets a task draw on an image.
class ImageCanvas : public Canvas {
 public:
  /// The task's coordinates are multiplied by `scale`.
  ImageCanvas(cv::Mat& image, float scale, const std::vector<std::string>& names, const BoxStyle& style);

  void rectangle(const BoundingBox& box, int class_id) override;
  void outline(const Polygon& polygon, int class_id) override;
  void tint(const Polygon& polygon, int class_id) override;
  void tint(const BoundingBox& area, std::span<const uint8_t> mask, int mask_width, int class_id) override;
  void dot(Position centre, int colour) override;
  void line(Position from, Position to, int colour) override;
  void caption(const BoundingBox& box, const Instances& objects, size_t index) override;
  void corner_caption(int row, int class_id, std::optional<float> score) override;

 protected:
  cv::Rect pixels_of(const BoundingBox& box) const;
  /// In OpenCV's fixed-point coordinates.
  cv::Point fine(Position point) const;
  std::vector<cv::Point> fine(const Polygon& polygon) const;
  /// An `id` of 0 is left out.
  cv::Mat caption_mask(int class_id, std::optional<float> score, int64_t id = 0) const;
  /// `corner` is the top left of the caption's coloured ground.
  void stamp_caption(const cv::Mat& mask, cv::Point corner, int class_id);

  cv::Mat& image_;
  float scale_;
  const std::vector<std::string>& names_;
  BoxStyle style_;
  int thickness_, text_size_;
};

/// The memory of the `batch_sheet` of so many images.
size_t batch_sheet_bytes(int images);
/// The first 16 images as the network sees them, with their labels.
cv::Mat batch_sheet(const Task& task, const Batch& batch, const std::vector<std::string>& names);

struct ExampleSheets {
  cv::Mat labels, predictions;
};
/// Of 16 examples spread over the split. `detections` has an entry for every example.
ExampleSheets example_sheets(const Task& task, const Split& examples,
                             const std::vector<Instances>& detections, const std::vector<std::string>& names);

/// The example's image with its longer side scaled to `side`.
cv::Mat thumbnail(const Example& example, int side);

cv::Mat rasterize(const Figure& figure, double scale);

/// The contents of a file. Refuses a name whose extension is no picture format.
std::string encode_picture(const fs::path& name, const cv::Mat& image);
void save_picture(const fs::path& path, const cv::Mat& image);

}  // namespace yoke
