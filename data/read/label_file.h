// One image's labels, and the readers of the formats that have a file for each image.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "data/geometry/labels.h"
#include "data/read/keypoint_layout.h"
#include "data/read/label_kind.h"
#include "engine/error.h"
#include "engine/io/files.h"
#include "graph/batch_shape.h"

namespace yoke {

/// The labels disagree with data.yaml, or are for another task than the model's. Unlike other faults of a
/// label file, that refuses the dataset.
class LabelMismatch : public InputError {
 public:
  using InputError::InputError;
};

/// What data.yaml says about the labels, and what the task wants of them.
struct LabelScheme {
  int classes = 0;
  std::map<std::string, int, std::less<>> ids{};
  /// Whether all objects are one class (--single-cls), so that any id or name will do.
  bool is_merged = false;
  /// Whether keypoints follow the box on a line.
  bool has_keypoints = false;
  LabelKind wanted = LabelKind::box;
  /// Only where keypoints are wanted.
  KeypointLayout keypoints{};
  /// If data.yaml changes the classes, what each becomes; see `ClassMapping`. It is negative unless it is
  /// kept.
  std::vector<int> targets{};
  /// The class of the names that `ids` lacks, or -1.
  int others = -1;

  bool keeps(int id) const { return id < 0 || id >= std::ssize(targets) || targets[id] >= 0; }
  /// The class with this name, or -1.
  int id_of(std::string_view name) const;
  [[noreturn]] static void refuse_name(const std::string& place, std::string_view name);
  /// Throws a `LabelMismatch` for a label that is `found`, such as "a box", instead of what is wanted.
  [[noreturn]] void refuse_kind(std::string_view found) const;
};

/// A box's reach along one axis, as fractions of the image.
struct Extent {
  double low, high;
};

Extent extent_of(const Polygon& polygon, int axis);
/// Clips the box to the image, and refuses one of which nothing is left.
Label clipped_label(int class_id, Extent across, Extent down);

/// A keypoint in fractions of the image. It is hidden if `visibility` is not positive, or if it lies well
/// outside the image.
Keypoint labelled_keypoint(double x, double y, double visibility);

class LabelFile {
 public:
  LabelFile() = default;
  /// `add` then refuses labels that lack what the scheme wants. The scheme must outlive those calls.
  explicit LabelFile(const LabelScheme& scheme) : scheme_(&scheme) {}

  std::vector<Label> labels;
  std::vector<Polygon> polygons;
  std::vector<std::vector<Keypoint>> keypoints;
  std::vector<bool> is_difficult;
  /// Boxes around many objects of one class.
  std::vector<Label> crowds;
  /// Whether the file gives its classes as numbers, and not by name.
  bool has_ids = false;
  /// The size of the image that pixel coordinates were measured on; zero unless the file tells.
  ImageSize stated_size;

  /// Refuses a label that the file already has.
  void add(const Label& label, Polygon polygon = {}, std::vector<Keypoint> points = {});
  /// Calls the last label difficult.
  void mark_difficult();
  /// For an `error` in the label at `place`, such as "a.txt:3". A `LabelMismatch` is thrown again with that
  /// place. Otherwise the label, which the warning calls `what`, is skipped.
  void reject(const std::string& name, const std::string& place, std::string_view what,
              const InputError& error);
  /// Notes that a label of the file `name` is dropped. Refuses the file after thousands of those, since it
  /// must be something other than labels.
  void skip(const std::string& name, std::string warning);
  /// The warnings about the first few dropped labels, and then one that counts the rest.
  std::vector<std::string> warnings;

 private:
  const LabelScheme* scheme_ = nullptr;
  /// With a hash of the polygon and the keypoints, where those are wanted.
  std::set<std::pair<Label, uint64_t>> seen_;
  size_t skipped_ = 0;
};

/// Lines of "class x y width height", which keypoints may follow, or of a class and a polygon. Given the size
/// of its `image`, the file may also be in DOTA's format.
LabelFile read_yolo_labels(const fs::path& path, const LabelScheme& scheme, ImageSize image = {});
/// Pascal VOC's XML, or roLabelImg's with rotated boxes. `image` stands in where the file has no size.
LabelFile read_voc_labels(const fs::path& path, const LabelScheme& scheme, ImageSize image);

}  // namespace yoke
