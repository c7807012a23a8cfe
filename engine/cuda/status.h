// Turns the status of every library call into an exception that names the call.
#pragma once

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace yoke {

/// With cuDNN's own account of this thread's last failure.
std::string describe(cudnnStatus_t status);

/// Inline, since the kernels of plugins need it.
inline void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  // Otherwise the next launch would be blamed for it too.
  cudaGetLastError();
  throw std::runtime_error(std::string(call) + " failed: " + cudaGetErrorString(status) + " (" +
                           cudaGetErrorName(status) + ")");
}
void check(cudnnStatus_t status, const char* call);
void check(cublasStatus_t status, const char* call);

#define YOKE_CHECK(function, ...) ::yoke::check(function(__VA_ARGS__), #function)

/// Owns a library handle. A failure to destroy it is dropped: it repeats an error already reported.
template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

}  // namespace yoke
