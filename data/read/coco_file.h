// Reads COCO annotations.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data/geometry/run_lengths.h"
#include "data/read/folders.h"
#include "data/read/label_file.h"

namespace yoke {

/// A file of COCO annotations. It is read as a stream, and only what training and scoring need is kept.
struct CocoFile {
  /// A run-length mask as the file has it. It is checked only if it is used.
  struct Rle {
    /// Height and width.
    std::vector<double> size;
    /// The lengths are in one of these two.
    std::vector<double> counts;
    std::string compressed;

    /// Refuses a mask that is damaged, or is not of the image's size.
    RunLengths lengths_at(ImageSize image) const;
  };
  struct Annotation {
    int64_t category = -1, id = -1;
    int line = 0;
    bool is_crowd = false;
    std::optional<double> area;
    /// Left, top, width and height. This and the outline are in pixels.
    std::optional<std::array<double, 4>> box;
    Polygon outline;
    /// Where in `outline` each polygon after the first begins.
    std::vector<uint32_t> later_parts;
    std::shared_ptr<Rle> rle;
    /// The x, y and visibility of each keypoint in turn.
    std::vector<float> keypoints;

    bool has_visible_keypoint() const;
    /// The polygons that `outline` joins.
    std::vector<Polygon> parts() const;
  };
  struct Image {
    /// As JSON text, so a string has its quotes.
    std::string id;
    std::string file_name;
    ImageSize size;
    std::vector<Annotation> annotations;
  };

  std::string name;
  std::vector<Image> images;
  std::map<int64_t, std::string> categories;
  /// How many keypoints the annotations of a category have, for the categories that have any.
  std::map<int64_t, size_t> keypoint_counts;
  bool has_polygons = false;
  std::vector<std::string> warnings;

  explicit CocoFile(const fs::path& path);

  /// Refuses an annotation whose category the scheme lacks, and returns each class's category.
  std::vector<int64_t> match_categories(const LabelScheme& scheme) const;
  /// A path for each of `images`, which are in `folder`, beside this file or in the dataset's `root`.
  FoundImages locate(const fs::path& folder, const fs::path& root) const;
  /// Moves the image's annotations out, as labels and crowds. `actual` is the image's size, which is
  /// used if the file states none. Where keypoints are wanted, an object that lacks those of its category is
  /// difficult.
  LabelFile take_labels(size_t image, const LabelScheme& scheme, ImageSize actual);
};

}  // namespace yoke
