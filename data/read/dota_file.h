// DOTA's text files. Each line has four corners in pixels, a class's name and, optionally, a difficulty:
//
//   imagesource:GoogleEarth
//   gsd:0.146
//   2753 2408 2861 2385 2888 2468 2805 2502 small-vehicle 0
#pragma once

#include "data/read/label_file.h"

namespace yoke {

/// Tells DOTA's text from YOLO's by its first line.
bool is_dota_text(std::string_view text);
/// `file` is the name for messages, and `image` the size of the image that it labels.
LabelFile dota_labels(std::string_view text, const std::string& file, const LabelScheme& scheme,
                      ImageSize image);

}  // namespace yoke
