#include "engine/installation.h"

#include <dlfcn.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "engine/error.h"

namespace yoke {
namespace {

/// The major version of CUDA that the Python package was built with, or nothing.
std::string cuda_of_python_package() {
  std::string version;
  std::ifstream(module_folder() / "cuda-version") >> version;
  return version;
}

}  // namespace

std::filesystem::path module_folder() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&module_folder), &self);
  return std::filesystem::absolute(self.dli_fname).parent_path();
}

void load_nvidia_packages() {
  const char* libraries = std::getenv("YOKE_NVIDIA_LIBRARIES");
  // Another build of yoke may inherit the variable from a Python program that starts it.
  if (libraries == nullptr || cuda_of_python_package().empty()) return;
  std::istringstream list(libraries);
  for (std::string library; std::getline(list, library);) {
    if (dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL) == nullptr) refuse("{}", dlerror());
  }
}

std::string how_to_get_nvidia_packages() {
  const std::string cuda = cuda_of_python_package();
  return cuda.empty() ? "" : fmt::format("; pip install 'yoke[cuda{}]' adds NVIDIA's libraries", cuda);
}

}  // namespace yoke
