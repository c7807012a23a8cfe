#pragma once

#include <cstddef>
#include <vector>

#include "train/config/config.h"

namespace yoke {

class ProcessGroup;
class ImageStore;

/// Gives each store a cache that all ranks of a machine share, and returns the bytes of those in RAM. By
/// default, the caches take at most a quarter of `room`, and a store that does not fit has none.
size_t cache_images(const std::vector<ImageStore*>& stores, ImageCaching caching, size_t room,
                    ProcessGroup& group);

}  // namespace yoke
