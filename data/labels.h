#pragma once

#include <array>
#include <string>
#include <vector>

#include "engine/io/files.h"

namespace yoke {

/// A box by its centre and size, as fractions of the image.
struct Label {
  int class_id;
  float x, y, width, height;

  auto operator<=>(const Label&) const = default;
};

/// A polygon's corners, as fractions of the image.
using Outline = std::vector<std::array<float, 2>>;

struct LabelFile {
  std::vector<Label> labels;
  /// One for each line that was dropped, by file and line.
  std::vector<std::string> warnings;
};

/// Reads lines of "class x y width height", or of a class and a polygon, which stands for its bounding box.
/// A class id of `classes` or more is refused, since then the labels and data.yaml disagree.
LabelFile read_labels(const fs::path& path, int classes);

}  // namespace yoke
