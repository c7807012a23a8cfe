// Checks a library's convolution on the user's own card, at the real shape, against a plain kernel of ours.
#pragma once

#include "engine/check_result.h"
#include "engine/cuda/context.h"
#include "ops/conv/conv_problem.h"

namespace yoke {

struct EngineCheck {
  CheckResult result;
  /// What went wrong.
  std::string detail = {};
};

/// Runs the engine once on random tensors. Every output must be finite, and a sample of them right. Gives
/// nothing if the GPU has no room for the tensors.
std::optional<EngineCheck> check_engine(const ConvProblem& problem, const ConvEngine& engine,
                                        const Context& context);

}  // namespace yoke
