// Users' text, made safe to write into other formats.
#pragma once

#include <string>
#include <string_view>

namespace yoke {

/// The result includes its quotes, and Python reads it as the same string.
std::string json_string(std::string_view text);
/// For the content of an HTML or SVG element, or a quoted attribute.
std::string markup_text(std::string_view text);

}  // namespace yoke
