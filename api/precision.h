#pragma once

#include "infer/predictor.h"
#include "train/step/self_check.h"

namespace yoke {

/// The options with the precision that the user asked for, or else the device's fastest. On a GPU it is one
/// that passes the self-check, which takes a training step and so cannot be the predictor's own business.
inline PredictorOptions with_checked_precision(PredictorOptions options, Device& device) {
  options.precision = choose_precision(options.precision, device);
  return options;
}

}  // namespace yoke
