#pragma once

#include "api/research/profile.h"
#include "api/research/subjects.h"
#include "engine/device.h"

namespace yoke {

/// One comparison. The error is relative to the size of what is compared.
struct Discrepancy {
  std::string what;
  double error, tolerance;

  bool passed() const { return error <= tolerance; }
};

/// For each operand and weight: its gradient against central differences, in float64 on the CPU.
std::vector<Discrepancy> check_finite_differences(const Subject& subject);

/// The result and the gradients on `device` against those in float64 on the CPU.
std::vector<Discrepancy> check_back_end(const Subject& subject, Device& device, DType dtype);

/// Times each node of the subject's forward and backward passes, on maps of this type.
std::vector<NodeCost> time_subject(const Subject& subject, Device& device, const TensorType& map);

}  // namespace yoke
