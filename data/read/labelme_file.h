// LabelMe keeps each image's shapes in a JSON file of the same name. AnyLabeling and X-AnyLabeling do too.
#pragma once

#include <optional>

#include "data/read/label_file.h"

namespace yoke {

/// Nothing if the file is JSON of another kind. `image` stands in where the file has no size.
std::optional<LabelFile> read_labelme_labels(const fs::path& path, const LabelScheme& scheme,
                                             ImageSize image);

}  // namespace yoke
