#pragma once

#include "graph/state.h"

namespace yoke {

/// Rows of the flat gradient that are summed over the ranks in one go.
struct Bucket {
  std::string name;
  int64_t first_row, rows;

  TensorType type(DType dtype) const { return {dtype, {rows, StateLayout::row_width}}; }
  bool holds(int64_t row) const { return row >= first_row && row < first_row + rows; }
};

/// Covers the gradient, in about the order in which the backward pass completes it.
std::vector<Bucket> gradient_buckets(const StateLayout& layout);

}  // namespace yoke
