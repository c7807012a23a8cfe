#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/read/label_file.h"

namespace yoke {

/// A file of COCO annotations. It is read as a stream, and only what training and scoring need is kept.
struct CocoFile {
  struct Annotation {
    int64_t category = -1, id = -1;
    int line = 0;
    bool is_crowd = false;
    std::optional<float> area;
    /// Left, top, width and height. This and the outline are in pixels.
    std::optional<std::array<double, 4>> box;
    Outline outline;
  };
  struct Image {
    /// As JSON.
    std::string id;
    std::string file_name;
    ImageSize size;
    std::vector<Annotation> annotations;
  };

  std::string name;
  std::vector<Image> images;
  std::map<int64_t, std::string> categories;
  std::vector<std::string> warnings;

  explicit CocoFile(const fs::path& path);

  /// Refuses an annotation whose category the scheme lacks, and returns each class's category.
  std::vector<int64_t> match_categories(const LabelScheme& scheme) const;
  /// Uses up the image's annotations. Fills in the COCO fields of `example`, whose size must be known.
  LabelFile take_labels(size_t image, const LabelScheme& scheme, Example& example);
};

}  // namespace yoke
