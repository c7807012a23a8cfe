// Takes the place of the real header, which is the only one with syntax that needs nvcc.
#pragma once

#include <cstring>

#include "engine/cuda/status.h"
#include "tests/cuda_shim/runtime.h"

namespace yoke {

template <class Argument>
[[gnu::noinline]] void check_kernel_argument(const Argument& argument) {
  static_assert(std::is_trivially_copyable_v<Argument>);
  alignas(Argument) std::byte bytes[sizeof(Argument)];
  std::memcpy(bytes, static_cast<const void*>(&argument), sizeof(bytes));
#ifndef __clang__
  // Padding often holds stale pointers.
  __builtin_clear_padding(reinterpret_cast<Argument*>(bytes));
#endif
  shim::require_no_host_pointers(bytes);
}

template <class... Arguments>
void launch_kernel(void (*kernel)(Arguments...), dim3 grid, dim3 block, cudaStream_t stream,
                   Arguments... arguments) {
  shim::require_launchable(grid, block, (sizeof(Arguments) + ...));
  (check_kernel_argument(arguments), ...);
  shim::enqueue(stream, [=] { shim::run_grid(grid, block, [&] { kernel(arguments...); }); });
}

}  // namespace yoke
