#pragma once

#include "graph/model_file.h"

namespace yoke {

/// Whether the text starts with a [section], comments aside.
bool is_darknet_file(std::string_view text);
/// Fills in `file` from its source. A class count or dialect that `file` already has overrides the text's.
void read_darknet_file(ModelFile& file);
/// The file's settings without comments, and with its dialect.
std::string portable_darknet_text(const ModelFile& file);

/// For `upgraded_model_text`. Drops the keys that yoke 0.2.0 ignored, and names the epsilon that it used.
std::string upgraded_darknet_text(std::string_view stored);

}  // namespace yoke
