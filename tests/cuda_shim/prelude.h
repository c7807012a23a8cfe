// Included before every CUDA source, to make it plain C++.
#pragma once

#include <cuda_runtime.h>

#include <cmath>

#include "tests/cuda_shim/runtime.h"

#undef __shared__
#undef __launch_bounds__
#undef __grid_constant__
// Blocks run one after another, so they can share one copy.
#define __shared__ static
#define __launch_bounds__(...)
#define __grid_constant__
#define __syncthreads shim::barrier
#define YOKE_COUNT_VISIT shim::count_visit
