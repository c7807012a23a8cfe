#pragma once

#include <optional>
#include <vector>

#include "data/augment/layer.h"
#include "data/augment/pixel_rows.h"
#include "data/images.h"

namespace yoke {

/// A sample's pixels, as the steps that make them.
struct Painting {
  /// On grey.
  std::vector<ImageLayer> layers;
  /// A second picture, which is blended with the first.
  std::vector<ImageLayer> mixed;
  double mixed_weight = 0;
  std::optional<ColourGains> gains;
  /// These come after the change of colours.
  std::vector<ImageLayer> pasted;

  /// Takes each row through all the steps while it is in cache, and decodes only what shows.
  void paint(const ImageStore& images, cv::Mat& image) const;
};

}  // namespace yoke
