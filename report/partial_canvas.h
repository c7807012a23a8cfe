#pragma once

#include "report/pictures.h"

namespace yoke {

struct DrawnParts {
  /// With their captions.
  bool boxes = true;
  bool masks = true;
  /// The lines between keypoints.
  bool skeletons = true;
  /// A classifier's list.
  bool classes = true;
};

/// Leaves out the parts of a drawing that the user does not want.
class PartialCanvas : public ImageCanvas {
 public:
  PartialCanvas(cv::Mat& image, const std::vector<std::string>& names, const BoxStyle& style,
                DrawnParts parts)
      : ImageCanvas(image, 1, names, style), parts_(parts) {}

  void rectangle(const BoundingBox& box, int class_id) override {
    if (parts_.boxes) ImageCanvas::rectangle(box, class_id);
  }
  void outline(const Polygon& polygon, int class_id) override {
    if (parts_.boxes) ImageCanvas::outline(polygon, class_id);
  }
  void caption(const BoundingBox& box, const Instances& objects, size_t index) override {
    if (parts_.boxes) ImageCanvas::caption(box, objects, index);
  }
  void tint(const Polygon& polygon, int class_id) override {
    if (parts_.masks) ImageCanvas::tint(polygon, class_id);
  }
  void tint(const BoundingBox& area, std::span<const uint8_t> mask, int mask_width, int class_id) override {
    if (parts_.masks) ImageCanvas::tint(area, mask, mask_width, class_id);
  }
  void line(Position from, Position to, int colour) override {
    if (parts_.skeletons) ImageCanvas::line(from, to, colour);
  }
  void corner_caption(int row, int class_id, std::optional<float> score) override {
    if (parts_.classes) ImageCanvas::corner_caption(row, class_id, score);
  }

 private:
  DrawnParts parts_;
};

}  // namespace yoke
