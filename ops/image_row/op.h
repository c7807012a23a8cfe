#pragma once

#include "engine/graph.h"

namespace yoke {

/// (probabilities [image, 1, 1, class]) -> [image, 1, 5 + classes]: a classifier's result as one row of
/// predictions. Its box is the whole input, and its confidence is 1, so that no threshold drops it.
struct ImageRow {
  static constexpr auto name = "image_row";
  static constexpr OpTraits traits{.stops_gradient = true};
  /// The box and the confidence.
  static constexpr int leading_columns = 5;
  int image_height = 1, image_width = 1;

  Types infer(const Types& inputs) const;
};

}  // namespace yoke
