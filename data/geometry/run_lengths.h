// Masks as COCO files hold them, in run-length encoding (RLE).
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/geometry/labels.h"
#include "data/geometry/mask.h"
#include "graph/batch_shape.h"

namespace yoke {

/// The lengths of runs of background and of object in turn, starting with background. They go down each
/// column of the image, from the left column to the right one.
using RunLengths = std::vector<uint32_t>;

/// COCO's compressed form of the lengths. It can hold backslashes.
std::string compress_runs(const RunLengths& lengths);
/// Refuses text that is not in that form.
RunLengths decompress_runs(std::string_view text);
/// Refuses an absurd size, and lengths that do not add up to it.
void check_runs(const RunLengths& lengths, ImageSize size);

/// Over the mask's whole grid.
RunLengths runs_of(const Mask& mask);
/// The pixels within any of the polygons, exactly as pycocotools draws them.
RunLengths runs_of(std::span<const Polygon> polygons, ImageSize size);
/// One polygon with all the parts and holes, in pixels. The lengths must have been checked.
Polygon polygon_of(const RunLengths& lengths, ImageSize size);

int64_t area_of(const RunLengths& lengths);
/// The number of pixels that two masks of one size have in common.
int64_t shared_area(const RunLengths& a, const RunLengths& b);

}  // namespace yoke
