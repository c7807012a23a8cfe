#include "engine/cuda/nccl.h"

#include "engine/cuda/transfers.h"
#include "engine/error.h"
#include "engine/io/files.h"
#include "engine/io/log.h"

#if __has_include(<nccl.h>)
#include <dlfcn.h>
#include <nccl.h>

#include <cstdlib>
#include <cstring>
#include <mutex>

#define NCCL(function) reinterpret_cast<decltype(&(function))>(nccl_symbol(#function))

namespace yoke {
namespace {

void check_nccl(ncclResult_t status, const char* call) {
  if (status == ncclSuccess) return;
  throw std::runtime_error(fmt::format("{} failed: {}: {}", call, NCCL(ncclGetErrorString)(status),
                                       NCCL(ncclGetLastError)(nullptr)));
}

/// Without the InfiniBand verbs library, NCCL silently falls back to sockets.
void warn_of_unusable_infiniband() {
  std::error_code absent;
  if (fs::is_empty("/sys/class/infiniband", absent) || absent) return;
  if (dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_LOCAL) == nullptr) {
    say("Warning: this machine has InfiniBand, but NCCL will use slower sockets: {}.", dlerror());
  }
}

/// One communicator on one stream, so that all ranks see one order and cannot deadlock. Its calls block:
/// the ranks' watchdog ends a job that is stuck in one by ending its processes.
class NcclCollectives final : public Collectives {
 public:
  NcclCollectives(Rendezvous& ranks, cudaStream_t compute) : compute_(compute) {
    // Left to itself, NCCL listens on an outside interface even on one machine.
    if (ranks.address() == "127.0.0.1") setenv("NCCL_SOCKET_IFNAME", "lo", 0);
    // NCCL would otherwise allocate the memory for each algorithm at its first use.
    setenv("NCCL_RUNTIME_CONNECT", "0", 0);
    // At the highest priority, its kernels need not wait for all the blocks of a large convolution.
    int least = 0;
    int greatest = 0;
    YOKE_CHECK(cudaDeviceGetStreamPriorityRange, &least, &greatest);
    cudaStream_t stream = nullptr;
    YOKE_CHECK(cudaStreamCreateWithPriority, &stream, cudaStreamNonBlocking, greatest);
    stream_ = {stream, cudaStreamDestroy};

    ncclUniqueId id{};
    if (ranks.rank() == 0) {
      check_nccl(NCCL(ncclGetUniqueId)(&id), "ncclGetUniqueId");
      ranks.publish("nccl", {id.internal, sizeof(id.internal)});
    }
    ranks.await("nccl").copy(id.internal, sizeof(id.internal));
    check_nccl(NCCL(ncclCommInitRank)(&communicator_, ranks.size(), id, ranks.rank()), "ncclCommInitRank");
  }
  NcclCollectives(const NcclCollectives&) = delete;
  ~NcclCollectives() override { NCCL(ncclCommDestroy)(communicator_); }

  void start_all_reduce(void* data, DType dtype, int64_t count) override {
    order(compute_, stream_.get());
    const std::lock_guard lock(one_caller_);
    check_nccl(all_reduce_(data, data, count, dtype == DType::f64 ? ncclFloat64 : ncclFloat32, ncclSum,
                           communicator_, stream_.get()),
               "ncclAllReduce");
    has_started_ = true;
  }
  void wait_for_all_reduces() override {
    // A capture may only wait for a stream that has joined it.
    if (std::exchange(has_started_, false)) order(stream_.get(), compute_);
  }
  std::string fault() override {
    const std::unique_lock lock(one_caller_, std::try_to_lock);
    ncclResult_t status = ncclSuccess;
    if (lock) NCCL(ncclCommGetAsyncError)(communicator_, &status);
    if (status == ncclSuccess || status == ncclInProgress) return {};
    return fmt::format("NCCL failed: {}", NCCL(ncclGetErrorString)(status));
  }

 private:
  /// A wait takes the event as it is at the call, so one event serves them all.
  void order(cudaStream_t earlier, cudaStream_t later) const {
    YOKE_CHECK(cudaEventRecord, event_.get(), earlier);
    YOKE_CHECK(cudaStreamWaitEvent, later, event_.get(), 0);
  }

  cudaStream_t compute_;
  Owned<cudaStream_t> stream_;
  Owned<cudaEvent_t> event_ = make_event(cudaEventDisableTiming);
  ncclComm_t communicator_ = nullptr;
  decltype(&ncclAllReduce) all_reduce_ = NCCL(ncclAllReduce);
  std::mutex one_caller_;
  bool has_started_ = false;
};

}  // namespace

std::shared_ptr<Collectives> connect_gpus(Rendezvous& ranks, cudaStream_t compute) {
  if (ranks.address() != "127.0.0.1") warn_of_unusable_infiniband();
  require(NCCL(ncclGetLastError) != nullptr,
          "several GPUs need NCCL 2.13 or later; put libnccl.so.2 on LD_LIBRARY_PATH");
  const auto collectives = std::make_shared<NcclCollectives>(ranks, compute);
  // NCCL picks protocols and kernels by size, and takes memory for each at its first use.
  constexpr int64_t most_elements = 1 << 22;
  const std::shared_ptr<std::byte> zeros = device_memory(most_elements * sizeof(float));
  YOKE_CHECK(cudaMemsetAsync, zeros.get(), 0, most_elements * sizeof(float), compute);
  for (int64_t count = most_elements; count > 0; count /= 16)
    collectives->all_reduce(zeros.get(), DType::f32, count);
  collectives->all_reduce(zeros.get(), DType::f64, 1);
  YOKE_CHECK(cudaStreamSynchronize, compute);
  return collectives;
}

}  // namespace yoke

#else

std::shared_ptr<yoke::Collectives> yoke::connect_gpus(Rendezvous& /*ranks*/, cudaStream_t /*compute*/) {
  refuse("several GPUs need NCCL, and this yoke was built without nccl.h");
}

#endif
