#include "train/history.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <sstream>

namespace yoke {
namespace {

std::vector<std::string> cells_of(const std::string& line) {
  std::vector<std::string> cells;
  std::istringstream stream(line);
  for (std::string cell; std::getline(stream, cell, ',');) cells.push_back(cell);
  return cells;
}

}  // namespace

History::History(const std::string& csv) {
  std::istringstream stream(csv);
  std::string line;
  if (std::getline(stream, line)) columns = cells_of(line);
  while (std::getline(stream, line)) {
    const std::vector<std::string> cells = cells_of(line);
    std::vector<double>& row = rows.emplace_back(columns.size(), NAN);
    for (size_t i = 0; i < std::min(cells.size(), row.size()); ++i) {
      std::from_chars(cells[i].data(), cells[i].data() + cells[i].size(), row[i]);
    }
  }
}

double History::at(size_t row, const std::string& column) const {
  const auto found = std::ranges::find(columns, column);
  return found == columns.end() ? NAN : rows.at(row)[found - columns.begin()];
}

}  // namespace yoke
