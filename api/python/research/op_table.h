// The ops that Python can add to a graph, by name. api/python/yoke/ops.py gives each its signature.
//
//   apply_op("sum", {x}, {1, 2});
#pragma once

#include <string>
#include <vector>

#include "ops/elementwise/op.h"

namespace yoke::python {

/// `settings` are the op's whole numbers, such as its axes.
Value apply_op(const std::string& name, const std::vector<Operand>& operands, const Shape& settings);

/// Refuses a shape that has an empty axis, or more axes or elements than the kernels can index.
void require_usable_shape(const Shape& shape);

}  // namespace yoke::python
