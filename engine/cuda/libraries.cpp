#include "engine/cuda/libraries.h"

#include <dlfcn.h>

#include <fstream>

#include "engine/cuda/nccl.h"
#include "engine/cuda/status.h"
#include "engine/error.h"

namespace yoke {
namespace {

/// These libraries number their versions as major * 10000 + minor * 100 + patch.
template <class Function>
std::string line_for(const char* name, size_t version, Function* inside) {
  Dl_info found{};
  dladdr(reinterpret_cast<void*>(inside), &found);
  return fmt::format("{} {}.{}.{} in {}", name, version / 10000, version / 100 % 100, version % 100,
                     found.dli_fname);
}

std::string nccl_line() {
  auto* get_version = reinterpret_cast<int (*)(int*)>(nccl_symbol("ncclGetVersion"));
  int version = 0;
  if (get_version == nullptr || get_version(&version) != 0) return "NCCL was not found";
  return line_for("NCCL", version, get_version);
}

}  // namespace

std::string library_versions() {
  return fmt::format("Built with CUDA {}.{} and cuDNN {}.{} for the architectures {}\n{}\n{}\n{}",
                     CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10, CUDNN_MAJOR, CUDNN_MINOR,
                     YOKE_GPU_ARCHITECTURES, line_for("cuDNN", cudnnGetVersion(), cudnnGetVersion),
                     line_for("cuBLASLt", cublasLtGetVersion(), cublasLtGetVersion), nccl_line());
}

std::string driver_version() {
  int cuda = 0;
  YOKE_CHECK(cudaDriverGetVersion, &cuda);
  // The runtime only tells the newest CUDA that the driver serves, which many releases share.
  std::string release = "of unknown release";
  std::ifstream("/sys/module/nvidia/version") >> release;
  return fmt::format("{} for CUDA {}.{}", release, cuda / 1000, cuda % 1000 / 10);
}

fs::path verdicts_file(const std::string& card) {
  return cache_folder() / "self-check" /
         fmt::format("{}, driver {}, cuDNN {}, cuBLASLt {}, yoke {}.txt", card, driver_version(),
                     cudnnGetVersion(), cublasLtGetVersion(), YOKE_VERSION);
}

void require_cudnn_supports(int capability) {
  require(capability >= 75 || cudnnGetVersion() < 91100,
          "cuDNN 9.11 and later do not support compute capability {}.{}; use cuDNN 9.10 or earlier",
          capability / 10, capability % 10);
}

}  // namespace yoke
