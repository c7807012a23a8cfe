// Where an image lands in a sample. Points of the image are fractions of it, and those of the frame are
// pixels.
#pragma once

#include <opencv2/core/types.hpp>

#include <array>
#include <span>
#include <vector>

#include "data/read/labels.h"

namespace yoke {

struct ImageLayer {
  int example;
  cv::Matx33d to_frame;
  /// The part of the image that may show.
  cv::Rect2d window;
  /// If there are any, only what lies within them shows.
  std::vector<const Polygon*> masks{};
};

using Contour = std::vector<cv::Point2d>;

cv::Rect2d bounds_of(const Contour& contour);
double area_of(const Contour& contour);
Contour to_contour(const Polygon& polygon);

/// What a frame shows of a layer. Everything is clipped before it is projected, since a strong perspective
/// puts parts of a mosaic behind the camera.
class LayerView {
 public:
  LayerView(const ImageLayer& layer, cv::Size frame);

  /// In the image; empty if nothing shows.
  const Contour& visible() const { return visible_; }
  Contour clip(Contour contour) const;
  Contour project(Contour contour) const;
  /// The frame's box around what shows of a contour, which need not be convex.
  cv::Rect2d box_around(std::span<const std::array<float, 2>> polygon) const;

 private:
  cv::Matx33d to_frame_;
  /// A point (x, y, 1) shows if its product with each is not negative.
  std::array<cv::Vec3d, 8> limits_;
  Contour visible_;
};

}  // namespace yoke
