#pragma once

#include "infer/detection.h"

namespace yoke {

/// How many frames `detect` may hold at once within a --memory-limit on the CPU, which it sets aside in the
/// predictor. Looks at every source to find the largest, and refuses if even one frame does not fit.
int frames_that_fit(const std::vector<Source>& sources, const BatchShape& input, const FrameWriter* writer,
                    int most, Predictor& predictor, Tiling tiling);

}  // namespace yoke
