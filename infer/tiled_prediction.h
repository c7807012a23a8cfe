#pragma once

#include "engine/threads.h"
#include "infer/predictor.h"

namespace yoke {

/// The objects in an image of any size, in its own pixels. The workers cut the tiles and run their NMS.
Instances predict_in_tiles(Predictor& predictor, const cv::Mat& image, ChannelOrder order, Tiling tiling,
                           const ThreadPool& workers);

/// How many tiles the network takes at once.
int tiles_per_batch(const Device& device);

}  // namespace yoke
