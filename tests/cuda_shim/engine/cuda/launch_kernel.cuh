// Takes the place of the real header, which is the only one with syntax that needs nvcc.
#pragma once

#include <cstring>
#include <vector>

#include "engine/cuda/context.h"
#include "engine/error.h"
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

/// Allocated for each launch, so that ASan knows its end.
inline std::byte* shared_memory_of_launch = nullptr;
inline std::byte* dynamic_shared_memory() {
  return shared_memory_of_launch;
}

template <class... Arguments>
void launch_kernel(void (*kernel)(Arguments...), dim3 grid, dim3 block, int shared_bytes, cudaStream_t stream,
                   Arguments... arguments) {
  ensure(shared_bytes <= most_shared_bytes, "a launch asks for {} bytes of shared memory", shared_bytes);
  shim::require_launchable(grid, block, (sizeof(Arguments) + ...));
  (check_kernel_argument(arguments), ...);
  shim::enqueue(stream, [=] {
    // These bytes are NaNs in every floating-point type.
    std::vector<std::byte> shared(shared_bytes, std::byte{0xFF});
    shared_memory_of_launch = shared.data();
    shim::run_grid(grid, block, [&] { kernel(arguments...); });
  });
}

}  // namespace yoke
