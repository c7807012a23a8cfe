#include <nvtx3/nvToolsExt.h>

#include <cstdlib>
#include <optional>

#include "engine/backends.h"
#include "engine/cuda/cuda_graph.h"
#include "engine/cuda/launch.cuh"
#include "engine/cuda/libraries.h"
#include "engine/cuda/nccl.h"
#include "engine/cuda/transfers.h"
#include "engine/registry.h"

namespace yoke {
namespace {

Kernel prepare_kernel(const Node& node, size_t workspace_limit, Context& context, const Backend& backend) {
  context.workspace_limit = workspace_limit;
  return make_kernel({kernel_owner}, node, &context, backend);
}

class DescribedGpu final : public Backend {
 public:
  explicit DescribedGpu(const GpuCard& card) : card_(card) {
    require_cudnn_supports(card.capability);
#if CUDNN_VERSION < 90800
    refuse("planning for an absent card needs a build with cuDNN 9.8 or later");
#else
    const std::string properties = card.cudnn_properties();
    Descriptor description(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
    description.set_array(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, properties.size(),
                          properties.data());
    // Some releases, such as 9.28, load their engines only where a driver is installed.
    if (!description.try_finalize(context_.last_refusal))
      refuse("it cannot plan on this machine: {}", context_.last_refusal);
    context_.description = description;
#endif
  }

  std::string name() const override {
    return std::string(card_.name);
  }
  DType fastest_dtype() const override {
    return fastest_gpu_dtype(card_.capability, card_.name);
  }
  bool is_host() const override {
    return false;
  }
  Kernel prepare(const Node& node, size_t workspace_limit) override {
    return prepare_kernel(node, workspace_limit, context_, *this);
  }

 private:
  GpuCard card_;
  Context context_;
};

int capability_of(const cudaDeviceProp& properties) {
  return properties.major * 10 + properties.minor;
}

cudaDeviceProp usable_gpu(int index) {
  int driver = 0;
  YOKE_CHECK(cudaDriverGetVersion, &driver);
  require(driver > 0, "no NVIDIA driver is installed");
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  require(
      status != cudaErrorInsufficientDriver,
      "the NVIDIA driver is too old for CUDA {}; update it, or build yoke with an older CUDA, from 12.4 on",
      CUDART_VERSION / 1000);
  require(status == cudaSuccess, "{}", cudaGetErrorString(status));
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  require(index < count, "{} {} GPU{}",
          visible != nullptr ? fmt::format("CUDA_VISIBLE_DEVICES={} shows", visible) : "this machine has",
          count, count == 1 ? "" : "s");
  cudaDeviceProp properties{};
  YOKE_CHECK(cudaGetDeviceProperties, &properties, index);
  require(capability_of(properties) >= YOKE_OLDEST_GPU,
          "the {} has compute capability {}.{}, but this yoke was built for the architectures {}; see "
          "-Dgpu_architectures{}",
          properties.name, properties.major, properties.minor, YOKE_GPU_ARCHITECTURES,
          properties.major == 7 && properties.minor < 5 ? "; Volta needs a build with CUDA 12" : "");
  require_cudnn_supports(capability_of(properties));
  // cuDNN 9 has the same file name for every CUDA release.
  require(cudnnGetCudartVersion() / 1000 == CUDART_VERSION / 1000,
          "the cuDNN found is for CUDA {}, not {}; put the right one on LD_LIBRARY_PATH",
          cudnnGetCudartVersion() / 1000, CUDART_VERSION / 1000);
  return properties;
}

/// Refuses two ranks on one GPU. NCCL would fail with "invalid usage" or, in older releases, hang.
void require_own_gpus(Rendezvous& ranks, const cudaUUID_t& gpu) {
  // Ranks with different values of this variable count as different machines, which may share a GPU.
  const char* host = std::getenv("NCCL_HOSTID");
  const std::string own =
      fmt::format("{:x} {}", digest_of(std::as_bytes(std::span(gpu.bytes))), host != nullptr ? host : "");
  ranks.publish(fmt::format("gpu {}", ranks.rank()), own);
  for (int other = 0; other < ranks.rank(); ++other) {
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    require(ranks.await(fmt::format("gpu {}", other)) != own,
            "ranks {} and {} are on the same GPU, but each needs its own{}", other, ranks.rank(),
            visible != nullptr ? fmt::format("; CUDA_VISIBLE_DEVICES={} hides the others", visible) : "");
  }
}

/// The memory that all processes together use on the card.
size_t occupied_bytes() {
  size_t free = 0;
  size_t total = 0;
  YOKE_CHECK(cudaMemGetInfo, &free, &total);
  return total - free;
}

class CudaDevice final : public Device {
 public:
  /// Creates every library handle now, while memory is still plentiful.
  explicit CudaDevice(int index)
      : index_(index),
        properties_(usable_gpu(index)),
        name_(fmt::format("GPU {} ({})", index, properties_.name)) {
    make_current();
    const size_t occupied = occupied_bytes();
    others_bytes_ = occupied > largest_context ? occupied - largest_context : 0;
    context_.stream = make_stream();
    downloads_.emplace(stream());
    cudnnHandle_t cudnn = nullptr;
    YOKE_CHECK(cudnnCreate, &cudnn);
    context_.cudnn = {cudnn, cudnnDestroy};
    YOKE_CHECK(cudnnSetStream, cudnn, stream());
    cublasLtHandle_t cublas = nullptr;
    YOKE_CHECK(cublasLtCreate, &cublas);
    context_.cublas = {cublas, cublasLtDestroy};
    context_.verdicts.emplace(verdicts_file(properties_.name));
  }

  std::string name() const override { return name_; }
  DType fastest_dtype() const override {
    return fastest_gpu_dtype(capability_of(properties_), properties_.name);
  }
  std::string versions() const override {
    return fmt::format("compute capability {}.{}, {} multiprocessors, {}, driver {}", properties_.major,
                       properties_.minor, properties_.multiProcessorCount,
                       format_bytes(properties_.totalGlobalMem), driver_version());
  }
  void make_current() override { YOKE_CHECK(cudaSetDevice, index_); }
  ChoiceCache* verdicts() override { return context_.verdicts ? &*context_.verdicts : nullptr; }
  bool is_host() const override { return false; }
  Kernel prepare(const Node& node, size_t workspace_limit) override {
    Kernel kernel = prepare_kernel(node, workspace_limit, context_, *this);
    // Without a profiler attached, a range is one test of a pointer.
    kernel.run = [run = std::move(kernel.run), title = node.title()](const Operands& operands) {
      nvtxRangePushA(title.c_str());
      run(operands);
      nvtxRangePop();
    };
    return kernel;
  }

  std::shared_ptr<std::byte> allocate(size_t bytes) override {
    const std::shared_ptr<std::byte> memory = device_memory(bytes);
    tensor_bytes_ += bytes;
    return {memory.get(), [this, memory, bytes](std::byte* /*data*/) { tensor_bytes_ -= bytes; }};
  }

  /// CUDA counts only the whole card. What the libraries take is therefore what has gone since the device was
  /// opened, within a bound, since another process may have taken some of it.
  size_t used_bytes() const override {
    const size_t occupied = occupied_bytes();
    const size_t by_libraries = occupied - std::min(occupied, others_bytes_ + tensor_bytes_);
    return tensor_bytes_ + std::min(by_libraries, most_library_bytes * (context_.collectives ? 2 : 1));
  }

  size_t free_bytes() const override {
    size_t free = 0;
    size_t total = 0;
    // This is also asked while a failure is being reported, when the context may be lost.
    if (cudaMemGetInfo(&free, &total) != cudaSuccess) cudaGetLastError();
    return free;
  }

  void enable_autotuning() override {
    context_.tuning.emplace(cache_folder() /
                            fmt::format("{}, cuDNN {}.txt", properties_.name, cudnnGetVersion()));
    require(context_.tuning->is_writable(),
            "--autotune cannot write to {}; set XDG_CACHE_HOME to another folder",
            context_.tuning->path().string());
  }

  std::shared_ptr<Collectives> connect(Rendezvous& ranks) override {
    require_own_gpus(ranks, properties_.uuid);
    return context_.collectives = connect_gpus(ranks, stream());
  }
  void reserve_uploads(size_t bytes) override {
    uploads_.reset();
    if (bytes > 0) uploads_.emplace(bytes, stream());
  }

  void upload(void* to, std::span<const std::byte> from) override {
    if (uploads_ && uploads_->accepts(from.size())) return uploads_->send(to, from);
    YOKE_CHECK(cudaMemcpyAsync, to, from.data(), from.size(), cudaMemcpyHostToDevice, stream());
    // CUDA does not promise to have read pageable memory any sooner.
    synchronize();
  }

  std::function<void(std::span<std::byte>)> download_later(const void* from, size_t bytes) override {
    return downloads_->start(from, bytes);
  }

  void download(std::span<std::byte> to, const void* from) override {
    YOKE_CHECK(cudaMemcpyAsync, to.data(), from, to.size(), cudaMemcpyDeviceToHost, stream());
    synchronize();
  }

  void fill(void* to, std::byte value, size_t bytes) override {
    YOKE_CHECK(cudaMemsetAsync, to, static_cast<int>(value), bytes, stream());
  }

  void synchronize() override { YOKE_CHECK(cudaStreamSynchronize, stream()); }

  std::function<void()> record(std::span<const RecordedStep> steps) override {
    const Owned<cudaGraphExec_t> graph = capture_graph(stream(), steps);
    // Without this upload, the graph's first launch would allocate memory.
    YOKE_CHECK(cudaGraphUpload, graph.get(), stream());
    return [this, graph] { YOKE_CHECK(cudaGraphLaunch, graph.get(), stream()); };
  }

 private:
  /// A context takes 300 to 650 MB. Anything more that is occupied when the device is opened is another
  /// process's.
  static constexpr size_t largest_context = size_t{640} << 20;
  /// For the context, kernels and graphs. NCCL may take as much again.
  static constexpr size_t most_library_bytes = size_t{2} << 30;

  cudaStream_t stream() const { return context_.stream.get(); }

  int index_;
  cudaDeviceProp properties_;
  std::string name_;
  size_t others_bytes_ = 0, tensor_bytes_ = 0;
  Context context_;
  std::optional<UploadRing> uploads_;
  std::optional<LateDownloads> downloads_;
};

}  // namespace
}  // namespace yoke

yoke::Device* yoke_open_device(int parameter) {
  return new yoke::CudaDevice(parameter);
}

yoke::Backend* yoke_describe_gpu(const yoke::GpuCard& card) {
  return new yoke::DescribedGpu(card);
}

const char* yoke_gpu_libraries() {
  static const std::string lines = yoke::library_versions();
  return lines.c_str();
}
