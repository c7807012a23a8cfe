// Recognises label files that yoke does not read, so that a message can name their format.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace yoke {

/// What the file is and what to do about it, such as "it is CreateML JSON, which yoke does not read; ...".
/// Nothing if it does not look like labels.
std::optional<std::string> describe_other_format(const std::string& path);
/// Whether the file exists, and is of a kind that labels are kept in, such as JSON.
bool may_hold_labels(const std::string& path);
/// The files that other formats would keep this image's labels in, whether or not they exist.
std::vector<std::string> files_of_image_near(const std::string& image);

}  // namespace yoke
