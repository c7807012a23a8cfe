#pragma once

#include "engine/device.h"
#include "graph/model_file.h"

namespace yoke {

/// How far one small training step lands from the same step in float64 on the CPU, relative to its size.
struct StepErrors {
  double loss, gradient;

  /// Whether rounding to `dtype` explains them.
  bool are_within_rounding(DType dtype) const;
};

/// Shallow, so that rounding is not amplified, but with every kind of layer.
ModelFile self_test_model();

StepErrors compare_step(Device& device, DType dtype);

}  // namespace yoke
