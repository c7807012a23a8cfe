#include "engine/plugins.h"

#include <dlfcn.h>

#include <mutex>
#include <utility>
#include <vector>

#include "engine/error.h"
#include "engine/plugin_stamp.h"

namespace yoke {
namespace {

constexpr size_t max_plugin_bytes = size_t{1} << 30;

/// Sessions may open their GPUs at once, and none may go on before the kernels are loaded.
std::mutex pending_cuda_mutex;
std::vector<fs::path> pending_cuda_libraries;

void load_library(const fs::path& path) {
  constexpr std::string_view prefix = YOKE_STAMP_PREFIX;
  const std::string bytes = read_file(path, max_plugin_bytes);
  size_t stamp = bytes.find(prefix);
  require(stamp != std::string::npos,
          "{} is not a yoke plugin; build it with the flags of `pkg-config --cflags yoke-plugin`",
          path.string());
  for (; stamp != std::string::npos; stamp = bytes.find(prefix, stamp + 1)) {
    const std::string_view version = bytes.c_str() + stamp + prefix.size();
    require(version == YOKE_VERSION, "{} was built for yoke {:.20}, and this is {}; build it again",
            path.string(), version, YOKE_VERSION);
  }
  if (dlopen(fs::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr) refuse("{}", dlerror());
}

}  // namespace

void load_plugin(const fs::path& path) {
  load_library(path);
  const std::lock_guard lock(pending_cuda_mutex);
  pending_cuda_libraries.push_back(fs::absolute(path).replace_filename(path.stem().string() + "_cuda.so"));
}

void load_plugins_cuda_kernels() {
  const std::lock_guard lock(pending_cuda_mutex);
  for (const fs::path& path : std::exchange(pending_cuda_libraries, {})) {
    if (exists(path)) load_library(path);
  }
}

}  // namespace yoke
