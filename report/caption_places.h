// Finds room for the captions of an image's objects, so that none buries an object or another caption.
//
//   CaptionPlaces places(image_size, boxes);
//   if (const auto corner = places.take(boxes[i], text_size)) draw_text(*corner);
#pragma once

#include <opencv2/core/types.hpp>

#include <optional>
#include <vector>

namespace yoke {

class CaptionPlaces {
 public:
  CaptionPlaces(cv::Size2f image, std::vector<cv::Rect2f> objects);

  /// Reserves a place that touches `object`, and returns its top left. Gives nothing if there is no room, or
  /// if the captions already cover a good part of the image.
  std::optional<cv::Point2f> take(const cv::Rect2f& object, cv::Size2f caption);

 private:
  bool is_free(const cv::Rect2f& place) const;

  cv::Size2f image_;
  std::vector<cv::Rect2f> objects_, taken_;
  float taken_area_ = 0;
};

}  // namespace yoke
