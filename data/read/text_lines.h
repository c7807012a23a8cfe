#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/io/files.h"

namespace yoke {

/// Room for a million boxes.
constexpr size_t max_label_file_bytes = 64 << 20;

/// A UTF-8 file, or a UTF-16 one with a byte-order mark, as UTF-8 without that mark.
std::string read_text(const fs::path& path, size_t max_bytes = size_t{1} << 30);
/// The first bytes of a file, for telling its format by words in ASCII. Empty if it cannot be read.
std::string read_text_start(const fs::path& path, size_t bytes);
bool is_utf8(std::string_view text);
/// For a file's name in JSON or HTML. Bytes that are not UTF-8 are taken as Latin-1.
std::string as_utf8(const std::string& text);

std::string_view trimmed(std::string_view text);
/// Removes the first line, with any line ending, and returns it without the blanks around it.
std::string_view take_line(std::string_view& text);
std::vector<std::string_view> lines_of(std::string_view text);
std::string lower_case(std::string_view text);

/// A finite number, with a decimal point or comma.
std::optional<double> parse_number(std::string_view text);

}  // namespace yoke
