// The layers that make a segmentation head's prototypes, at twice the size of its finest level.
#pragma once

#include "graph/scope.h"

namespace yoke {

/// `Proto`, which reads only the finest level. `width` is that of its inner layers.
Value build_prototypes(const Scope& scope, Value finest, int64_t width, int count);

/// YOLO26's `Proto26`, which reads the sum of all levels. In training, it also gives the model its
/// `semantic_logits`.
Value build_multilevel_prototypes(const Scope& scope, const Values& levels, int64_t width, int count);

}  // namespace yoke
