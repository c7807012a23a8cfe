// A dataset for classification, in which an image's class is the name of its folder.
//
//   pets/train/cat/001.jpg   pets/val/cat/101.jpg   pets/test/cat/201.jpg      or, not split:
//   pets/cat/001.jpg
#pragma once

#include <optional>
#include <string>

#include "data/read/label_file.h"
#include "engine/io/files.h"

namespace yoke {

/// The data.yaml that such a folder stands for, or nothing if it holds no class folders. The classes are
/// those of `train` in the order of their names, and then any that only the other splits have.
std::optional<std::string> describe_class_folders(const fs::path& folder);

/// The name of the class folder of an image that was found under `source`: the folder just below `source`.
/// For an image from a list, `source` is empty, and it is the image's own folder. Empty if the image lies in
/// `source` itself.
std::string class_folder_of(std::string_view image, const fs::path& source);

/// The label of an image in that class folder: one box that covers the image.
LabelFile class_folder_label(const std::string& image, const std::string& class_folder,
                             const LabelScheme& scheme);

}  // namespace yoke
