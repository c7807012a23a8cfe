// yoke's own tensor-core kernels, for convolutions with few channels.
//
// cuDNN's tiles are 64 channels wide or more, so on a network's first layers it runs at a quarter of the
// memory's speed. Here the whole filter stays in shared memory, and each patch of the input is read once.
#pragma once

#include "engine/cuda/context.h"
#include "ops/conv/conv_problem.h"

namespace yoke {

/// Whether these kernels, where they can run, are likely to be faster than cuDNN's.
bool suits_narrow_kernels(const ConvProblem& problem);

/// Nothing if the kernels cannot solve the problem on this card.
std::optional<ConvEngine> narrow_engine(const ConvProblem& problem, const Context& context);

}  // namespace yoke
