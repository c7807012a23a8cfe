// Reads image files as stacks, which graph/channel_ranges.h describes.
//
//   const RawStack raw = read_raw_stack("scene.tif", 5);
//   const cv::Mat stack = scaled_stack(raw, ranges);  // See data/stacks.h.
#pragma once

#include <string>
#include <vector>

#include "data/codecs/raw_stack.h"
#include "data/read/image_facts.h"

namespace yoke {

/// The channels of a TIFF or NumPy file, or of any other image that yoke reads, in the file's order. Refuses
/// another number of them. But a picture may lose its alpha, and is converted between grey and colour.
RawStack read_raw_stack(const fs::path& path, int channels);
/// The same for pixels in memory. The result may refer to them.
RawStack raw_stack_of_picture(const cv::Mat& pixels, int channels, bool is_blue_first = false);

/// `inspect_image`, for a dataset that states its `channels`.
ImageFacts inspect_stack(const fs::path& path, int channels);

/// If RGB is only the first of a TIFF file's pages, a warning that says so. Otherwise it is empty.
std::string unread_pages_warning(const fs::path& path);

bool is_array_name(std::string_view path);
/// Removes each .npy file that has the name of another image. Ultralytics caches decoded images in those.
void drop_cached_arrays(std::vector<std::string>& paths);

}  // namespace yoke
