// The shapes that people draw in labelling tools, and how they become labels.
#pragma once

#include <string>
#include <vector>

#include "data/geometry/mask.h"
#include "data/read/label_file.h"

namespace yoke {

/// In pixels, with the image's top left corner at (0, 0).
using DrawnPoints = std::vector<std::array<double, 2>>;

struct DrawnShape {
  /// Where the file has it, such as "a.json: shape 3".
  std::string place{};
  std::string label{};
  DrawnPoints points{};
  /// Whether `points` are the shape's outline. Otherwise it is the upright box around them.
  bool is_outline = true;
  /// Outlines with the same label and the same group, unless that is empty, are the pieces of one object.
  std::string group{};
  /// If it cannot be a label, why not.
  std::string fault{};
  bool is_difficult = false;
};

/// The corners of a box that is turned clockwise about its centre.
DrawnPoints rotated_corners(std::array<double, 2> centre, std::array<double, 2> radii, double degrees);
/// A polygon on such an ellipse, which reaches as far as the ellipse does in each direction.
DrawnPoints ellipse_outline(std::array<double, 2> centre, std::array<double, 2> radii, double degrees);

/// Adds a shape to the labels of an image of this size. Refuses one that cannot be a label.
void add_shape(const DrawnShape& shape, int class_id, ImageSize size, LabelFile& file);
/// The same for the class that it names, with a warning in place of a refusal. `file` is the name for
/// messages.
void add_drawn_shape(DrawnShape shape, const std::string& file, const LabelScheme& scheme, ImageSize size,
                     LabelFile& labels);
/// The outline of a painted shape, with all its parts and holes.
DrawnPoints mask_outline(const Mask& mask);

/// One image's labels. `file` is the name for messages. `stated` is the image's size according to the file,
/// or zero, in which case `actual` stands in.
LabelFile labels_of_shapes(std::vector<DrawnShape> shapes, const std::string& file, const LabelScheme& scheme,
                           ImageSize stated, ImageSize actual);

}  // namespace yoke
