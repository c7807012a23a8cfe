// Checks the options of the public header, and turns them into those that the command fills from its flags.
#pragma once

#include <opencv2/core/mat.hpp>

#include "api/yoke.h"
#include "graph/weights/export.h"
#include "infer/scoring.h"

namespace yoke::api {

/// The result has no weights yet.
ScoringOptions scoring_options(const ValOptions& options);
/// The result has no weights yet.
yoke::ExportOptions export_options(const fs::path& file, const ExportOptions& options);
NmsRequest nms_request(const PredictOptions& options);
std::optional<ImageSize> square_size(std::optional<int> side);

yoke::ChannelOrder colour_order(const Image& image);
/// With the colours in `order`. Unless that needs a swap, the result refers to the caller's memory.
cv::Mat pixels_of(const Image& image, yoke::ChannelOrder order);

}  // namespace yoke::api
