#pragma once

#include <string>
#include <string_view>

namespace yoke {

/// Quotes a user's text for a CSV file. Text that a spreadsheet would take for a formula gets an apostrophe
/// first.
inline std::string csv_cell(std::string_view text) {
  std::string cell = text.find_first_of("=+-@\t\r") == 0 ? "\"'" : "\"";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

}  // namespace yoke
