#include "engine/cuda/status.h"

#include <array>

#include "engine/error.h"

namespace yoke {

std::string describe(cudnnStatus_t status) {
  std::array<char, 1024> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  return fmt::format("{} {}", cudnnGetErrorString(status), detail.data());
}

void check(cudnnStatus_t status, const char* call) {
  if (status != CUDNN_STATUS_SUCCESS) ensure(false, "{} failed: {}", call, describe(status));
}

void check(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  ensure(false, "{} failed: {}", call, cublasLtGetStatusName(status));
}

}  // namespace yoke
