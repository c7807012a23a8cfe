#include "engine/cuda/libraries.h"

#include <dlfcn.h>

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
  return fmt::format("{}\n{}\n{}", line_for("cuDNN", cudnnGetVersion(), cudnnGetVersion),
                     line_for("cuBLASLt", cublasLtGetVersion(), cublasLtGetVersion), nccl_line());
}

}  // namespace yoke
