#pragma once

#include <optional>
#include <vector>

#include "data/augment/layer.h"
#include "data/augment/pixel_rows.h"
#include "data/images.h"

namespace yoke {

/// The steps that make a sample's pixels, in order.
struct Painting {
  /// These are drawn on grey.
  std::vector<ImageLayer> layers;
  /// The second picture of mixup, and its weight in the blend.
  std::vector<ImageLayer> mixed;
  double mixed_weight = 0;
  /// The picture that CutMix takes an area from.
  std::vector<ImageLayer> cut;
  cv::Rect cut_area;
  std::optional<ColourGains> gains;
  /// The objects of `paste_in`. They keep their own colours.
  std::vector<ImageLayer> pasted;
  bool swaps_red_and_blue = false;

  /// Takes each row through all the steps while it is in cache, and decodes only what shows. A stack has no
  /// colours, so it skips the steps that change them.
  void paint(const ImageStore& images, cv::Mat& image) const;
};

}  // namespace yoke
