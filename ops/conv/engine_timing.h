// Picks among cuDNN's engines by timing them, and remembers the choices in a file.
#pragma once

#include <vector>

#include "engine/cuda/context.h"
#include "ops/conv/conv_problem.h"

namespace yoke {

/// The position of the fastest candidate. It is 0, the heuristics' choice, if there is no room to try them.
size_t fastest_candidate(const ConvProblem& problem, const std::vector<ConvEngine>& candidates,
                         Context& context);

}  // namespace yoke
