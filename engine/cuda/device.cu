#include <nvtx3/nvToolsExt.h>

#include <optional>

#include "engine/backends.h"
#include "engine/cuda/libraries.h"
#include "engine/cuda/nccl.h"
#include "engine/cuda/transfers.h"
#include "engine/kernel.h"

namespace yoke {
namespace {

Kernel prepare_kernel(const Node& node, size_t workspace_limit, Context& context, const Backend& backend) {
  context.workspace_limit = workspace_limit;
  return make_kernel({kernel_owner}, node, &context, backend);
}

class DescribedGpu final : public Backend {
 public:
  explicit DescribedGpu(const GpuCard& card) : card_(card) {
    const std::string properties = card.cudnn_properties();
    Descriptor description(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
    description.set_array(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, properties.size(),
                          properties.data());
    // Some releases, such as 9.28, load their engines only where a driver is installed.
    if (!description.try_finalize(context_.last_refusal))
      refuse("it cannot plan on this machine: {}", context_.last_refusal);
    context_.description = description;
  }

  std::string name() const override { return std::string(card_.name); }
  DType fastest_dtype() const override { return fastest_gpu_dtype(card_.capability); }
  bool is_host() const override { return false; }
  Kernel prepare(const Node& node, size_t workspace_limit) override {
    return prepare_kernel(node, workspace_limit, context_, *this);
  }

 private:
  GpuCard card_;
  Context context_;
};

cudaDeviceProp usable_gpu(int index) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  require(status != cudaErrorInsufficientDriver, "no NVIDIA driver for CUDA {} is installed",
          CUDART_VERSION / 1000);
  require(status == cudaSuccess, "{}", cudaGetErrorString(status));
  require(index < count, "this machine has {} GPU{}", count, count == 1 ? "" : "s");
  cudaDeviceProp properties{};
  YOKE_CHECK(cudaGetDeviceProperties, &properties, index);
  const int oldest = YOKE_OLDEST_GPU;
  require(properties.major * 10 + properties.minor >= oldest,
          "the {} has compute capability {}.{}, but this yoke was built with -Dgpu_architectures from {} on",
          properties.name, properties.major, properties.minor, oldest);
  // cuDNN 9 has the same file name for every CUDA release.
  require(cudnnGetCudartVersion() / 1000 == CUDART_VERSION / 1000,
          "the cuDNN found is for CUDA {}, not {}; put the right one on LD_LIBRARY_PATH",
          cudnnGetCudartVersion() / 1000, CUDART_VERSION / 1000);
  return properties;
}

class CudaDevice final : public Device {
 public:
  /// Creates every library handle now, while memory is still plentiful.
  explicit CudaDevice(int index)
      : properties_(usable_gpu(index)), name_(fmt::format("GPU {} ({})", index, properties_.name)) {
    YOKE_CHECK(cudaSetDevice, index);
    context_.stream = make_stream();
    downloads_.emplace(stream());
    cudnnHandle_t cudnn = nullptr;
    YOKE_CHECK(cudnnCreate, &cudnn);
    context_.cudnn = {cudnn, cudnnDestroy};
    YOKE_CHECK(cudnnSetStream, cudnn, stream());
    cublasLtHandle_t cublas = nullptr;
    YOKE_CHECK(cublasLtCreate, &cublas);
    context_.cublas = {cublas, cublasLtDestroy};
  }

  std::string name() const override { return name_; }
  DType fastest_dtype() const override { return fastest_gpu_dtype(properties_.major * 10); }
  std::string versions() const override {
    int driver = 0;
    YOKE_CHECK(cudaDriverGetVersion, &driver);
    return fmt::format("compute capability {}.{}, driver for CUDA {}.{}", properties_.major,
                       properties_.minor, driver / 1000, driver % 1000 / 10);
  }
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

  std::shared_ptr<std::byte> allocate(size_t bytes) override { return device_memory(bytes); }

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
  }

  std::shared_ptr<Collectives> connect(Rendezvous& ranks) override {
    return context_.collectives = connect_gpus(ranks, stream());
  }
  void reserve_uploads(size_t bytes) override { uploads_.emplace(bytes, stream()); }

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

  /// The first call runs the work directly, which loads its kernels. The second captures it as a CUDA graph.
  std::function<void()> record(std::function<void()> work) override {
    return [this, work = std::move(work), has_run = false, graph = Owned<cudaGraphExec_t>()]() mutable {
      if (!std::exchange(has_run, true)) return work();
      if (!graph) graph = capture(work);
      YOKE_CHECK(cudaGraphLaunch, graph.get(), stream());
    };
  }

 private:
  Owned<cudaGraphExec_t> capture(const std::function<void()>& work) const {
    // Thread-local, so that other threads of a host program may go on using CUDA.
    YOKE_CHECK(cudaStreamBeginCapture, stream(), cudaStreamCaptureModeThreadLocal);
    cudaGraph_t captured = nullptr;
    try {
      work();
    } catch (...) {
      if (cudaStreamEndCapture(stream(), &captured) == cudaSuccess) cudaGraphDestroy(captured);
      cudaGetLastError();
      throw;
    }
    YOKE_CHECK(cudaStreamEndCapture, stream(), &captured);
    const Owned<cudaGraph_t> graph(captured, cudaGraphDestroy);
    cudaGraphExec_t runnable = nullptr;
    YOKE_CHECK(cudaGraphInstantiate, &runnable, graph.get(), 0ULL);
    return {runnable, cudaGraphExecDestroy};
  }

  cudaStream_t stream() const { return context_.stream.get(); }

  cudaDeviceProp properties_;
  std::string name_;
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
