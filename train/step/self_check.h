// Compares a small training step on a device with the same step in float64 on the CPU.
#pragma once

#include <optional>
#include <string>

#include "engine/check_result.h"
#include "engine/device.h"

namespace yoke {

/// How far a step lands from the CPU's, relative to its size.
struct StepErrors {
  double loss = 0, gradient = 0;

  /// Whether rounding to `dtype` explains them.
  bool are_within_rounding(DType dtype) const;
};

/// The largest errors among the models of `check_models`.
StepErrors compare_step(Device& device, DType dtype);

struct PrecisionCheck {
  CheckResult result;
  StepErrors errors = {};
  /// Why it failed to run.
  std::string failure = {};
};

/// Runs the comparison, and puts the result among the device's verdicts.
PrecisionCheck check_precision(Device& device, DType dtype);

/// `requested`, or else the fastest precision of the back end. On a GPU, only one that passes the check is
/// used. Each is checked the first time that it meets a card, driver and libraries.
DType choose_precision(std::optional<DType> requested, Backend& backend);

}  // namespace yoke
