#include "engine/backends.h"

#include <dlfcn.h>
#include <hwy/targets.h>

#include <cstdlib>
#include <filesystem>

#include "engine/installation.h"
#include "engine/plugins.h"

namespace yoke {
namespace {

std::filesystem::path cuda_module() {
  std::filesystem::path module = module_folder() / "libyoke_cuda.so";
  require(exists(module), "this yoke was built without CUDA; tools/build says what is missing");
  load_nvidia_packages();
  if (dlopen(module.c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr) {
    const std::string cause = dlerror();
    refuse("{}{}", cause, how_to_get_nvidia_packages());
  }
  load_plugins_cuda_kernels();
  return module;
}

std::filesystem::path cpu_module(const std::string& target) {
  return module_folder() / fmt::format("libyoke_cpu_{}.so", target);
}

/// Modules are never unloaded, since kernels and exceptions point into them.
template <class Function>
Function* entry_point(const std::filesystem::path& module, const char* name) {
  void* library = dlopen(module.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* symbol = library != nullptr ? dlsym(library, name) : nullptr;
  if (symbol == nullptr) refuse("{}", dlerror());
  return reinterpret_cast<Function*>(symbol);
}

std::unique_ptr<Device> open_device(const std::filesystem::path& module, int parameter) {
  return std::unique_ptr<Device>(
      entry_point<decltype(yoke_open_device)>(module, "yoke_open_device")(parameter));
}

class EstimatedGpu final : public Backend {
 public:
  explicit EstimatedGpu(const GpuCard& card) : card_(card) {}

  std::string name() const override { return std::string(card_.name); }
  bool is_host() const override { return false; }
  DType fastest_dtype() const override { return fastest_gpu_dtype(card_.capability, card_.name); }
  /// The nodes with much arithmetic are those that libraries run, on packed tensors.
  Kernel prepare(const Node& node, size_t /*workspace_limit*/) override {
    const bool is_library = node.flops() > 0;
    return {.run = {}, .workspace_bytes = is_library ? size_t{32} << 20 : 0, .accepts_slices = !is_library};
  }

 private:
  GpuCard card_;
};

}  // namespace

std::vector<std::string> cpu_targets() {
  std::vector<std::string> targets;
  const auto offer = [&](const char* target, bool runs) {
    if (runs && exists(cpu_module(target))) targets.emplace_back(target);
  };
  offer("avx512", (hwy::SupportedTargets() & HWY_AVX3) != 0);
  offer("avx2", (hwy::SupportedTargets() & HWY_AVX2) != 0);
  offer("baseline", true);
  return targets;
}

std::unique_ptr<Device> open_cpu(int threads, const std::string& target) {
  const std::vector<std::string> targets = cpu_targets();
  ensure(!targets.empty(), "{} holds no back end for this processor", module_folder().string());
  return open_device(cpu_module(target.empty() ? targets.front() : target), threads);
}

std::unique_ptr<Device> open_gpu(int index) {
  // Loading NVIDIA's libraries takes 150 MiB, which a CPU run would have to do without. So they are asked
  // only where there is some sign of a GPU.
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  require((visible != nullptr && *visible != 0) || dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) != nullptr,
          "no NVIDIA driver is installed");
  return open_device(cuda_module(), index);
}

std::unique_ptr<Backend> describe_gpu(const GpuCard& card) {
  auto* describe = entry_point<decltype(yoke_describe_gpu)>(cuda_module(), "yoke_describe_gpu");
  return std::unique_ptr<Backend>(describe(card));
}

std::string gpu_libraries() {
  return entry_point<decltype(yoke_gpu_libraries)>(cuda_module(), "yoke_gpu_libraries")();
}

void* module_symbol(const std::string& name, const char* symbol) {
  const std::filesystem::path module = module_folder() / fmt::format("libyoke_{}.so", name);
  return exists(module) ? entry_point<void>(module, symbol) : nullptr;
}

std::unique_ptr<Backend> estimate_gpu(const GpuCard& card) {
  return std::make_unique<EstimatedGpu>(card);
}

}  // namespace yoke
