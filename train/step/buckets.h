#pragma once

#include "graph/state.h"

namespace yoke {

/// Rows of the flat gradient that are all-reduced in one call.
struct Bucket {
  std::string name;
  int64_t first_row, rows;

  TensorType type(DType dtype) const { return {dtype, {rows, StateLayout::row_width}}; }
  bool holds(int64_t row) const { return row >= first_row && row < first_row + rows; }
};

/// Buckets that cover the whole gradient, in about the order in which the backward pass completes them.
std::vector<Bucket> gradient_buckets(const StateLayout& layout);

}  // namespace yoke
