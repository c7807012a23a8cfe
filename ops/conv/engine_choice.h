#pragma once

#include "engine/cuda/context.h"
#include "ops/conv/conv_problem.h"

namespace yoke {

/// The first engine that passes its self-check or, with autotuning, the fastest of the first few. Where the
/// GPU has no room for the check it has none for the convolution, and the engine only serves to size a plan.
std::shared_ptr<const ConvEngine> choose_engine(const ConvProblem& problem, Context& context);

}  // namespace yoke
