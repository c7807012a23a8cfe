#pragma once

#include "graph/model_file.h"

namespace yoke {

/// Whether the first thing in it is a [section].
bool is_darknet_file(std::string_view text);
/// Fills in `file` from its source. Its class count stands if it has one, and so does its dialect.
void read_darknet_file(ModelFile& file);
/// The file's settings without comments, and with its dialect.
std::string portable_darknet_text(const ModelFile& file);

/// For `upgraded_model_text`: without the keys that were not read then, and with the epsilon of that time.
std::string upgraded_darknet_text(std::string_view stored);

}  // namespace yoke
