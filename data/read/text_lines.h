#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/io/files.h"

namespace yoke {

/// A UTF-8 file, or a UTF-16 one with a byte-order mark, as UTF-8 without that mark.
std::string read_text(const fs::path& path);
bool is_utf8(std::string_view text);

std::string_view trimmed(std::string_view text);
/// With any line endings, and without the blanks around each.
std::vector<std::string_view> lines_of(std::string_view text);
std::string lower_case(std::string_view text);

/// A finite number, with a decimal point or comma.
std::optional<double> parse_number(std::string_view text);

}  // namespace yoke
