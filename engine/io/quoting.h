// Users' text, made safe to write into other formats.
#pragma once

#include <string>
#include <string_view>

namespace yoke {

/// With its quotes. Python reads it as the same string.
std::string json_string(std::string_view text);
/// For the content of an HTML or SVG element, or a quoted attribute.
std::string markup_text(std::string_view text);
/// With its quotes, and with an apostrophe first if a spreadsheet would take it for a formula.
std::string csv_cell(std::string_view text);

}  // namespace yoke
