// Where an image lands in a sample. Points of the image are fractions of it, and those of the frame are
// pixels.
#pragma once

#include <opencv2/core/types.hpp>

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "data/geometry/contour.h"

namespace yoke {

struct ImageLayer {
  int example;
  cv::Matx33d to_frame;
  /// The part of the image that may show.
  cv::Rect2d window;
  /// If there are any, only what lies within them shows.
  std::vector<const Polygon*> masks{};
};

/// What a frame shows of a layer. Everything is clipped before it is projected, since a strong perspective
/// puts parts of a mosaic behind the camera.
class LayerView {
 public:
  LayerView(const ImageLayer& layer, cv::Size frame);

  /// The part of the image that shows. It is empty if nothing does.
  const Contour& visible() const { return visible_; }
  /// From the image to the frame. The contour must lie within `visible()`.
  Contour project(Contour contour) const;
  /// What shows of a polygon of the image, in the frame.
  Contour shown_part(const Polygon& polygon) const { return project(clipped(to_contour(polygon), limits_)); }
  /// Where a point of the image is in the frame, if it shows.
  std::optional<cv::Point2d> shown_point(cv::Point2d point) const;
  /// The same, but a polygon that is cut becomes the rectangle around what shows, at the angle of the whole.
  /// The smallest rectangle around a cut corner would lie along the cut.
  Polygon shown_rectangle(const Polygon& polygon) const;
  /// The frame's box around what shows of a polygon, which need not be convex.
  cv::Rect2d box_around(std::span<const std::array<float, 2>> polygon) const;

 private:
  cv::Matx33d to_frame_;
  /// The sides of the window and of the frame, in the image.
  std::array<HalfPlane, 8> limits_;
  Contour visible_;
};

}  // namespace yoke
