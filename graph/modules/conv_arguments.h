#pragma once

#include "graph/scope.h"

namespace yoke {

/// From [channels, kernel, stride, ...]. The kernel may be [height, width].
ConvSettings read_kernel(const Arguments& arguments, std::optional<int> default_kernel, int default_stride);
/// From [channels, kernel, stride, padding, ...]. So may the padding.
ConvSettings read_window(const Arguments& arguments, std::optional<int> default_kernel, int default_stride);

}  // namespace yoke
