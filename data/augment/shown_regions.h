#pragma once

#include "data/augment/painting.h"

namespace yoke {

/// The unlabelled regions of all the images that show in a sample, in fractions of it. A pasted object brings
/// those of its own image along, as far as they lie within it.
std::vector<UnlabelledRegion> shown_regions(const Painting& painting, const Split& examples, cv::Size frame);

}  // namespace yoke
