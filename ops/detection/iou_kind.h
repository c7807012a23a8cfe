// Names a variant of IoU without its formula, so that editing one rebuilds only the kernels.
#pragma once

#include <string_view>
#include <vector>

#include "ops/detection/box.h"

namespace yoke {

struct IouKind {
  /// A position in `IouVariants`.
  size_t variant = 0;
  IouEpsilons epsilons{};
};

/// The names of `IouVariants`, in their order.
std::vector<std::string_view> iou_names();

}  // namespace yoke
