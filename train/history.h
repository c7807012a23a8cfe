#pragma once

#include <string>
#include <vector>

namespace yoke {

/// A table of numbers under a line of column names, such as results.csv.
struct History {
  std::vector<std::string> columns;
  /// An empty cell is NaN.
  std::vector<std::vector<double>> rows;

  explicit History(const std::string& csv);
  /// NaN if there is no such column.
  double at(size_t row, const std::string& column) const;
};

}  // namespace yoke
