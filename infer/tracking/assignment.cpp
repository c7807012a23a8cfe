#include "infer/tracking/assignment.h"

#include <algorithm>
#include <cmath>
#include <queue>

namespace yoke {
namespace {

/// It minimises the cost, which is minus the gain. Each row has a spare column of its own, which costs
/// nothing and stands for no match. The prices keep the reduced costs from being negative, as Dijkstra's
/// search needs.
class AugmentingPaths {
 public:
  AugmentingPaths(std::span<const std::vector<Pairing>> rows, int columns)
      : pairings_(rows), first_spare_(columns), rows_(rows.size()), columns_(columns + rows.size()) {}

  /// Keeps the matching the best one for the rows so far.
  void add_row(int start) {
    const int end = search_from(start);
    const double length = columns_[end].distance;
    rows_[start].price += length;
    for (const int index : reached_) {
      Column& column = columns_[index];
      if (column.is_settled && index != end) {
        rows_[column.row].price += length - column.distance;
        column.price -= length - column.distance;
      }
      column.distance = INFINITY;
      column.is_settled = false;
    }
    for (int index = end; index >= 0;) {
      const int row = columns_[index].row = columns_[index].reached_from;
      std::swap(index, rows_[row].column);
    }
  }

  int match_of(int row) const { return rows_[row].column < first_spare_ ? rows_[row].column : -1; }

 private:
  struct Row {
    int column = -1;
    double price = 0;
  };
  struct Column {
    int row = -1;
    double price = 0;
    // The state of the search.
    double distance = INFINITY;
    int reached_from = -1;
    bool is_settled = false;
  };

  /// Returns the nearest free column.
  int search_from(int row) {
    using Entry = std::pair<double, int>;
    std::priority_queue<Entry, std::vector<Entry>, std::greater<>> queue;
    reached_.clear();
    for (double so_far = 0;;) {
      const auto reach = [&](int index, double gain) {
        Column& column = columns_[index];
        const double distance = so_far - gain - rows_[row].price - column.price;
        if (column.is_settled || distance >= column.distance) return;
        if (std::isinf(column.distance)) reached_.push_back(index);
        column.distance = distance;
        column.reached_from = row;
        queue.emplace(distance, index);
      };
      for (const Pairing& pairing : pairings_[row]) reach(pairing.column, pairing.gain);
      reach(first_spare_ + row, 0);
      while (columns_[queue.top().second].is_settled) queue.pop();
      const int nearest = queue.top().second;
      Column& column = columns_[nearest];
      column.is_settled = true;
      if (column.row < 0) return nearest;
      so_far = column.distance;
      row = column.row;
    }
  }

  std::span<const std::vector<Pairing>> pairings_;
  int first_spare_;
  std::vector<Row> rows_;
  std::vector<Column> columns_;
  std::vector<int> reached_;
};

}  // namespace

std::vector<int> best_assignment(std::span<const std::vector<Pairing>> rows, int columns) {
  AugmentingPaths paths(rows, columns);
  for (int row = 0; row < std::ssize(rows); ++row) paths.add_row(row);
  std::vector<int> matches(rows.size());
  for (int row = 0; row < std::ssize(rows); ++row) matches[row] = paths.match_of(row);
  return matches;
}

}  // namespace yoke
