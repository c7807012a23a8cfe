// The CUDA runtime's memory, streams, events and graphs.
#include "tests/cuda_shim/runtime.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "engine/cuda/capture_api.h"
#include "engine/error.h"
#include "tests/cuda_shim/card.h"

using Work = std::function<void()>;

struct CUgraphNode_st {
  Work work;
  std::vector<cudaGraphNode_t> after;
};
struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
};
struct CUgraphExec_st {
  std::vector<Work> work;
};
struct CUstream_st {
  std::deque<Work> queue;
  size_t finished = 0;
  std::unique_ptr<CUgraph_st> captured;
  /// During a capture, the nodes that this stream's next work waits for.
  std::vector<cudaGraphNode_t> last_nodes;
  bool capture_broken = false;
  /// The stream whose capture this one has joined, and whether that has yet to wait for its latest work.
  cudaStream_t origin = nullptr;
  bool is_unjoined = false;
};
struct CUevent_st {
  cudaStream_t stream = nullptr;
  size_t position = 0;
  bool is_captured = false;
  std::vector<cudaGraphNode_t> last_nodes = {};
};

namespace shim {
namespace {

constexpr size_t page = 4096;
using Allocations = std::map<const std::byte*, size_t>;

struct Gpu {
  Allocations device;
  std::set<cudaStream_t> streams;
  int running = 0;
};

/// Never destroyed, since devices may be closed by static destructors.
Gpu& gpu() {
  static Gpu* const state = new Gpu;
  return *state;
}

bool holds(const Allocations& allocations, const void* data, size_t bytes) {
  const auto* start = static_cast<const std::byte*>(data);
  const auto above = allocations.upper_bound(start);
  return above != allocations.begin() && start + bytes <= std::prev(above)->first + std::prev(above)->second;
}

/// Opens device memory for as long as it lives.
struct Running {
  static void protect(int access) {
    for (const auto& [start, bytes] : gpu().device) mprotect(const_cast<std::byte*>(start), bytes, access);
  }
  Running() {
    if (gpu().running++ == 0) protect(PROT_READ | PROT_WRITE);
  }
  ~Running() {
    if (--gpu().running == 0) protect(PROT_NONE);
  }
};

/// Runs a stream's first `count` pieces of work, and nothing that they do not wait for.
void finish(cudaStream_t stream, size_t count) {
  if (!gpu().streams.contains(stream) || stream->finished >= count) return;
  const Running running;
  while (stream->finished < count) {
    const Work work = std::move(stream->queue.front());
    stream->queue.pop_front();
    ++stream->finished;
    work();
  }
}

size_t length(cudaStream_t stream) {
  return stream->finished + stream->queue.size();
}

/// For calls that are illegal during any capture, and that spoil it.
bool breaks_capture() {
  bool breaks = false;
  for (cudaStream_t stream : gpu().streams) {
    stream->capture_broken = stream->captured != nullptr;
    breaks |= stream->capture_broken;
  }
  return breaks;
}

}  // namespace

void enqueue(cudaStream_t stream, Work work) {
  yoke::ensure(gpu().streams.contains(stream), "work was sent to the default stream, or to one that is gone");
  stream->is_unjoined = stream->origin != nullptr;
  CUgraph_st* graph = (stream->origin != nullptr ? stream->origin : stream)->captured.get();
  if (graph == nullptr) return stream->queue.push_back(std::move(work));
  graph->nodes.push_back({std::move(work), stream->last_nodes});
  stream->last_nodes = {&graph->nodes.back()};
}

bool is_capturing(cudaStream_t stream) {
  return stream->captured || stream->origin != nullptr;
}

void require_device_memory(const void* data, size_t bytes, const char* what) {
  yoke::ensure(bytes == 0 || holds(gpu().device, data, bytes), "{} is not all in device memory", what);
}

void require_no_host_pointers(std::span<const std::byte> argument) {
  for (size_t offset = 0; offset + sizeof(void*) <= argument.size(); offset += sizeof(void*)) {
    uintptr_t word = 0;
    std::memcpy(&word, &argument[offset], sizeof(word));
    // Heaps and stacks lie high. A word that starts with a bool, a small int or a round float may end in
    // stale padding, which GCC 12 fails to clear in a long array.
    if (word < uintptr_t{0x5000} << 32 || word % 256 <= 1 || static_cast<uint32_t>(word) < 1 << 16) continue;
    auto* address = reinterpret_cast<std::byte*>(word);  // NOLINT(performance-no-int-to-ptr)
    const bool is_mapped = madvise(address - word % page, page, MADV_NORMAL) == 0;
    yoke::ensure(!is_mapped || holds(gpu().device, address, 0),
                 "a kernel was given the host pointer {:#x}, at byte {} of {}", word, offset,
                 argument.size());
  }
}

}  // namespace shim

using shim::gpu;

cudaError_t cudaMalloc(void** data, size_t bytes) {
  if (shim::breaks_capture()) return cudaErrorStreamCaptureUnsupported;
  if (!shim::take_memory(bytes)) return cudaErrorMemoryAllocation;
  // One page more stays closed, to stop overruns. The rest starts as NaNs.
  *data = mmap(nullptr, bytes + shim::page, PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (*data == MAP_FAILED) return cudaErrorMemoryAllocation;
  // Every wait opens and closes all device memory, which costs time for each page.
  madvise(*data, bytes, MADV_HUGEPAGE);
  std::memset(*data, 0xFF, std::min<size_t>(bytes, 256 << 20));
  mprotect(*data, bytes + shim::page, PROT_NONE);
  gpu().device[static_cast<std::byte*>(*data)] = bytes;
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  if (shim::breaks_capture()) return cudaErrorStreamCaptureUnsupported;
  for (cudaStream_t stream : gpu().streams) shim::finish(stream, shim::length(stream));
  return cudaSuccess;
}

cudaError_t cudaFree(void* data) {
  if (const cudaError_t status = cudaDeviceSynchronize(); status != cudaSuccess) return status;
  const size_t bytes = gpu().device.extract(static_cast<std::byte*>(data)).mapped();
  munmap(data, bytes + shim::page);
  shim::give_back_memory(bytes);
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** data, size_t bytes) {
  if (shim::breaks_capture()) return cudaErrorStreamCaptureUnsupported;
  *data = new std::byte[bytes];
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* data) {
  delete[] static_cast<std::byte*>(data);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  if (bytes == 0) return cudaSuccess;
  if (shim::holds(gpu().device, to, bytes) == (kind == cudaMemcpyDeviceToHost) ||
      shim::holds(gpu().device, from, bytes) == (kind == cudaMemcpyHostToDevice)) {
    return cudaErrorInvalidValue;
  }
  shim::enqueue(stream, [=] { std::memcpy(to, from, bytes); });
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  if (!shim::holds(gpu().device, to, bytes)) return cudaErrorInvalidValue;
  shim::enqueue(stream, [=] { std::memset(to, value, bytes); });
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = *gpu().streams.insert(new CUstream_st).first;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  return cudaStreamCreateWithFlags(stream, flags);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = *greatest = 0;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (stream->captured && shim::breaks_capture()) return cudaErrorStreamCaptureUnsupported;
  shim::finish(stream, shim::length(stream));
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  shim::finish(stream, shim::length(stream));
  gpu().streams.erase(stream);
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  *event = {stream, shim::length(stream), shim::is_capturing(stream), stream->last_nodes};
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  if (shim::breaks_capture()) return cudaErrorStreamCaptureUnsupported;
  shim::finish(event->stream, event->position);
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  if (event->is_captured) {
    // Waiting for a captured event forks a stream off the capture, or joins one back.
    if (!shim::is_capturing(event->stream)) return cudaErrorCapturedEvent;
    if (stream->captured) event->stream->is_unjoined = false;
    if (!stream->captured) stream->origin = event->stream;
    stream->last_nodes.insert(stream->last_nodes.end(), event->last_nodes.begin(), event->last_nodes.end());
    return cudaSuccess;
  }
  if (shim::is_capturing(stream) && shim::breaks_capture()) return cudaErrorStreamCaptureIsolation;
  shim::enqueue(stream, [recorded = *event] { shim::finish(recorded.stream, recorded.position); });
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  if (end->stream->finished < end->position) return cudaErrorNotReady;
  // Arbitrary but varied, so that tuning does not always keep the first engine.
  *milliseconds = static_cast<float>(1 + (start->position * 7 + end->position) % 11);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  if (stream->captured) return cudaErrorIllegalState;
  stream->captured = std::make_unique<CUgraph_st>();
  stream->capture_broken = false;
  return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* /*id*/, cudaGraph_t* /*graph*/,
                                     const cudaGraphNode_t** nodes, const cudaGraphEdgeData** /*edges*/,
                                     size_t* count) {
  *status = shim::is_capturing(stream) ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  *nodes = stream->last_nodes.data();
  *count = stream->last_nodes.size();
  return cudaSuccess;
}

cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t stream, cudaGraphNode_t* nodes,
                                                const cudaGraphEdgeData* /*edges*/, size_t count,
                                                unsigned flags) {
  if (!shim::is_capturing(stream)) return cudaErrorIllegalState;
  if (flags != cudaStreamSetCaptureDependencies) return cudaErrorInvalidValue;
  stream->last_nodes.assign(nodes, nodes + count);
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  std::unique_ptr<CUgraph_st> captured = std::move(stream->captured);
  for (cudaStream_t fork : gpu().streams) {
    fork->last_nodes.clear();
    fork->origin = nullptr;
    if (std::exchange(fork->is_unjoined, false)) return cudaErrorStreamCaptureUnjoined;
  }
  if (!captured || stream->capture_broken) return cudaErrorStreamCaptureInvalidated;
  *graph = captured.release();
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* runnable, cudaGraph_t graph, unsigned long long flags) {
  if ((flags & cudaGraphInstantiateFlagUseNodePriority) == 0) return cudaErrorInvalidValue;
  // Of the nodes that are ready, the one captured last goes first. So a missing edge changes the result.
  std::vector<const CUgraphNode_st*> waiting;
  waiting.reserve(graph->nodes.size());
  for (const CUgraphNode_st& node : graph->nodes) waiting.push_back(&node);
  std::set<const CUgraphNode_st*> done;
  const auto is_ready = [&](const CUgraphNode_st* node) {
    return std::ranges::all_of(node->after, [&](cudaGraphNode_t earlier) { return done.contains(earlier); });
  };
  *runnable = new CUgraphExec_st;
  while (!waiting.empty()) {
    const auto next = std::prev(std::find_if(waiting.rbegin(), waiting.rend(), is_ready).base());
    (*runnable)->work.push_back((*next)->work);
    done.insert(*next);
    waiting.erase(next);
  }
  return cudaSuccess;
}

cudaError_t cudaGraphUpload(cudaGraphExec_t /*graph*/, cudaStream_t /*stream*/) {
  return shim::load_kernels();
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  for (const Work& work : graph->work) shim::enqueue(stream, work);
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
