#pragma once

#include <string>

namespace yoke {

/// Where a file of pretrained weights with this name, such as "yolo11n.pt", is published. Empty if yoke does
/// not know the name.
std::string published_address(const std::string& file_name);

}  // namespace yoke
