#include "engine/op.h"

namespace yoke {

void require_inputs(const Types& inputs, size_t fewest, size_t most) {
  require(inputs.size() >= fewest, "expected at least {} inputs, got {}", fewest, inputs.size());
  require(inputs.size() <= most, "expected at most {} inputs, got {}", most, inputs.size());
}

void require_type(const TensorType& actual, const TensorType& expected) {
  if (actual != expected) refuse("expected {}, got {}", expected.str(), actual.str());
}

void require_axis(const TensorType& type, int axis) {
  require(is_floating(type.dtype) && axis >= 0 && axis < std::ssize(type.shape),
          "expected floating-point values with an axis {}, got {}", axis, type.str());
}

void require_feature_map(const TensorType& type) {
  if (type.shape.size() != 4 || !is_floating(type.dtype)) {
    refuse("expected a floating-point NHWC tensor, got {}", type.str());
  }
}

}  // namespace yoke
