// A CUDA runtime that runs nothing. The objects that nvcc built are linked to it, so a whole training at full
// size takes seconds, and shows what the host does: its launches, their grids, and its own time.
//
// Device memory is only addresses, and reads as zeros. Each launch of a graph appends a line to the file that
// YOKE_RECORDER_LOG names, with its number of library calls and then each kernel's number of blocks.
#include "tests/cuda_shim/runtime.h"

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <optional>
#include <vector>

#include "engine/cuda/capture_api.h"
#include "engine/device.h"
#include "engine/portable.h"
#include "tests/cuda_shim/card.h"

struct CUgraph_st {
  int library_calls = 0;
  std::vector<size_t> blocks;
};
struct CUgraphExec_st : CUgraph_st {};

namespace {

struct Recorder {
  std::optional<CUgraph_st> capture;
  std::map<void*, size_t> allocations;
  /// Outside the host's address space, so that host code which touches it crashes.
  uintptr_t next_address = uintptr_t{1} << 60;
  dim3 grid, block;
};

/// Never destroyed, since devices may be closed by static destructors.
Recorder& recorder() {
  static auto* const state = new Recorder;
  return *state;
}

cudaError_t record_launch(dim3 grid, dim3 block) {
  const size_t blocks = size_t{grid.x} * grid.y * grid.z;
  const size_t threads = size_t{block.x} * block.y * block.z;
  yoke::ensure(blocks > 0 && grid.x < 1U << 31 && grid.y <= 65535 && threads > 0 && threads <= 1024,
               "a launch of {}x{} blocks of {} threads passes a limit", grid.x, grid.y, threads);
  if (auto& capture = recorder().capture) capture->blocks.push_back(blocks);
  return cudaSuccess;
}

template <class Handle>
cudaError_t make_handle(Handle* handle) {
  *handle = reinterpret_cast<Handle>(&recorder());
  return cudaSuccess;
}

}  // namespace

// What the stand-ins for the libraries call.

void shim::enqueue(cudaStream_t /*stream*/,
                   std::function<void()> /*work*/) {  // NOLINT(performance-unnecessary-value-param)
  if (auto& capture = recorder().capture) ++capture->library_calls;
}

bool shim::is_capturing(cudaStream_t /*stream*/) {
  return recorder().capture.has_value();
}

void shim::require_device_memory(const void* data, size_t bytes, const char* what) {
  const auto above = recorder().allocations.upper_bound(const_cast<void*>(data));
  const auto end_of = [](const void* start, size_t size) {
    return reinterpret_cast<uintptr_t>(start) + size;
  };
  yoke::ensure(
      bytes == 0 || (above != recorder().allocations.begin() &&
                     end_of(data, bytes) <= end_of(std::prev(above)->first, std::prev(above)->second)),
      "{} is not all in device memory", what);
}

// What nvcc's generated code calls.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
void** __cudaRegisterFatBinary(void* /*code*/) {
  static void* handle = nullptr;
  return &handle;
}
void __cudaRegisterFatBinaryEnd(void** /*handle*/) {}
void __cudaUnregisterFatBinary(void** /*handle*/) {}
void __cudaRegisterFunction(void** /*handle*/, ...) {}
cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* /*function*/) {
  return make_handle(kernel);
}
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t /*shared_bytes*/,
                                     cudaStream_t /*stream*/) {
  recorder().grid = grid;
  recorder().block = block;
  return 0;
}
cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* /*shared_bytes*/, void* /*stream*/) {
  *grid = recorder().grid;
  *block = recorder().block;
  return cudaSuccess;
}
cudaError_t __cudaLaunchKernel(cudaKernel_t /*kernel*/, dim3 grid, dim3 block, void** /*arguments*/,
                               size_t /*shared_bytes*/, cudaStream_t /*stream*/) {
  return record_launch(grid, block);
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

/// CUDA 12 launches through this.
cudaError_t cudaLaunchKernel(const void* /*function*/, dim3 grid, dim3 block, void** /*arguments*/,
                             size_t /*shared_bytes*/, cudaStream_t /*stream*/) {
  return record_launch(grid, block);
}

cudaError_t cudaMalloc(void** data, size_t bytes) {
  if (!shim::take_memory(bytes)) return cudaErrorMemoryAllocation;
  *data = reinterpret_cast<void*>(recorder().next_address);  // NOLINT(performance-no-int-to-ptr)
  recorder().next_address += yoke::round_up(static_cast<int64_t>(bytes), yoke::memory_alignment);
  recorder().allocations[*data] = bytes;
  return cudaSuccess;
}

cudaError_t cudaFree(void* data) {
  shim::give_back_memory(recorder().allocations.extract(data).mapped());
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** data, size_t bytes) {
  *data = new std::byte[bytes]();
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* data) {
  delete[] static_cast<std::byte*>(data);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* /*from*/, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t /*stream*/) {
  if (kind == cudaMemcpyDeviceToHost) std::memset(to, 0, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int /*value*/, size_t bytes, cudaStream_t /*stream*/) {
  shim::require_device_memory(to, bytes, "what is filled");
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t /*stream*/, cudaStreamCaptureMode /*mode*/) {
  recorder().capture.emplace();
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t /*stream*/, cudaGraph_t* graph) {
  *graph = new CUgraph_st(std::exchange(recorder().capture, {}).value_or(CUgraph_st{}));
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* runnable, cudaGraph_t graph, unsigned long long /*flags*/) {
  *runnable = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphUpload(cudaGraphExec_t /*graph*/, cudaStream_t /*stream*/) {
  return shim::load_kernels();
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t /*stream*/) {
  const char* path = std::getenv("YOKE_RECORDER_LOG");
  if (path == nullptr) return cudaSuccess;
  std::ofstream log(path, std::ios::app);
  log << graph->library_calls;
  for (const size_t blocks : graph->blocks) log << ' ' << blocks;
  log << '\n';
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) {
  delete graph;
  return cudaSuccess;
}

// Nothing runs, so nothing has to wait.

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return make_handle(stream);
}
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned /*flags*/, int /*priority*/) {
  return make_handle(stream);
}
cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = *greatest = 0;
  return cudaSuccess;
}
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t /*stream*/, cudaStreamCaptureStatus* /*status*/,
                                     unsigned long long* /*id*/, cudaGraph_t* /*graph*/,
                                     const cudaGraphNode_t** /*nodes*/, const cudaGraphEdgeData** /*edges*/,
                                     size_t* count) {
  *count = 0;
  return cudaSuccess;
}
cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t /*stream*/, cudaGraphNode_t* /*nodes*/,
                                                const cudaGraphEdgeData* /*edges*/, size_t /*count*/,
                                                unsigned /*flags*/) {
  return cudaSuccess;
}
cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) {
  return cudaSuccess;
}
cudaError_t cudaStreamWaitEvent(cudaStream_t /*stream*/, cudaEvent_t /*event*/, unsigned /*flags*/) {
  return cudaSuccess;
}
cudaError_t cudaStreamDestroy(cudaStream_t /*stream*/) {
  return cudaSuccess;
}
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return make_handle(event);
}
cudaError_t cudaEventRecord(cudaEvent_t /*event*/, cudaStream_t /*stream*/) {
  return cudaSuccess;
}
cudaError_t cudaEventSynchronize(cudaEvent_t /*event*/) {
  return cudaSuccess;
}
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t /*start*/, cudaEvent_t /*end*/) {
  *milliseconds = 0;
  return cudaSuccess;
}
cudaError_t cudaEventDestroy(cudaEvent_t /*event*/) {
  return cudaSuccess;
}
