#include "data/geometry/mask_joining.h"

#include <algorithm>
#include <cmath>

namespace yoke {
namespace {

/// The run must not start before the mask's last one.
void append_run(const Mask::Run& run, Mask& mask) {
  if (run.begin >= run.end) return;
  if (mask.runs.empty() || mask.runs.back().row != run.row || mask.runs.back().end < run.begin)
    return mask.runs.push_back(run);
  mask.runs.back().end = std::max(mask.runs.back().end, run.end);
}

/// The first of `count` cells whose centre is not before `edge`, which is counted in cells.
int first_cell_from(double edge, int count) {
  return static_cast<int>(std::clamp<double>(std::ceil(edge - 0.5), 0, count));
}

}  // namespace

Mask on_grid(const Mask& mask, const MaskGrid& grid) {
  const MaskGrid& own = mask.grid;
  const auto column_at = [&](int column) {
    return first_cell_from((own.left + column * own.cell_width - grid.left) / grid.cell_width, grid.columns);
  };
  const auto row_at = [&](int row) {
    return first_cell_from((own.top + row * own.cell_height - grid.top) / grid.cell_height, grid.rows);
  };
  Mask moved{grid};
  for (size_t first = 0, end = 0; first < mask.runs.size(); first = end) {
    const int own_row = mask.runs[first].row;
    while (end < mask.runs.size() && mask.runs[end].row == own_row) ++end;
    for (int row = row_at(own_row), past = row_at(own_row + 1); row < past; ++row) {
      for (size_t i = first; i < end; ++i)
        append_run({row, column_at(mask.runs[i].begin), column_at(mask.runs[i].end)}, moved);
    }
  }
  return moved;
}

Mask union_of(const Mask& a, const Mask& b) {
  const auto start = [](const Mask::Run& run) { return std::pair(run.row, run.begin); };
  std::vector<Mask::Run> runs(a.runs.size() + b.runs.size());
  std::ranges::merge(a.runs, b.runs, runs.begin(), {}, start, start);
  Mask both{a.grid};
  for (const Mask::Run& run : runs) append_run(run, both);
  return both;
}

}  // namespace yoke
