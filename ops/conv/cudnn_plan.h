#pragma once

#include "engine/cuda/context.h"
#include "ops/conv/conv_problem.h"

namespace yoke {

/// Offers cuDNN's engines that are deterministic and keep the type's precision, in the order of its
/// heuristics, until `take` returns false.
void for_each_cudnn_engine(const ConvProblem& problem, Context& context, bool with_tensor_cores,
                           const std::function<bool(ConvEngine)>& take);

}  // namespace yoke
