// Darknet describes a dataset in a .data file:
//
//   classes = 2
//   train = data/train.txt
//   valid = data/test.txt
//   names = data/obj.names
#pragma once

#include "engine/io/yaml_file.h"

namespace yoke {

/// By its extension, or by its lines.
bool is_darknet_data(const fs::path& path);
/// The data.yaml that says the same, line for line, so that messages name the right lines.
NamedText read_darknet_data(const fs::path& path);

}  // namespace yoke
