// One image's labels, and the readers of the formats that have a file for each image.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "data/read/labels.h"
#include "engine/error.h"
#include "engine/io/files.h"
#include "graph/batch_shape.h"

namespace yoke {

/// The labels and data.yaml disagree. Unlike other faults of a label file, that refuses the dataset.
class UnknownClass : public InputError {
 public:
  using InputError::InputError;
};

/// What data.yaml says about the labels.
struct LabelScheme {
  int classes = 0;
  std::map<std::string, int, std::less<>> ids{};
  /// Whether all objects are one class (--single-cls), so that any id or name will do.
  bool is_merged = false;
  /// Whether keypoints follow the box on a line.
  bool has_keypoints = false;

  /// The class with this name, or -1.
  int id_of(std::string_view name) const;
  [[noreturn]] static void refuse_name(const std::string& place, std::string_view name);
};

/// A box's reach along one axis, as fractions of the image.
struct Extent {
  double low, high;
};

Extent extent_of(const Polygon& polygon, int axis);
/// Clips the box to the image, and refuses one of which nothing is left.
Label clipped_label(int class_id, Extent across, Extent down);

class LabelFile {
 public:
  std::vector<Label> labels;
  std::vector<Polygon> polygons;
  std::vector<bool> is_difficult;
  /// The size of the image that pixel coordinates were measured on; zero unless the file tells.
  ImageSize stated_size;

  /// Refuses a label that the file already has.
  void add(const Label& label, Polygon polygon = {});
  /// Notes that a label of the file `name` is dropped. Refuses the file after thousands of those, since it
  /// must be something other than labels.
  void skip(const std::string& name, std::string warning);
  /// The warnings about the first few dropped labels, and then one that counts the rest.
  std::vector<std::string> warnings;

 private:
  std::set<Label> seen_;
  size_t skipped_ = 0;
};

/// Lines of "class x y width height", or of a class and a polygon.
LabelFile read_yolo_labels(const fs::path& path, const LabelScheme& scheme);
/// Pascal VOC's XML. `image` stands in where the file has no size.
LabelFile read_voc_labels(const fs::path& path, const LabelScheme& scheme, ImageSize image);

}  // namespace yoke
