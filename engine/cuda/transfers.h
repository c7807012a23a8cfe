// Copies between host and GPU that do not make either wait for the other.
#pragma once

#include <deque>
#include <functional>
#include <span>
#include <vector>

#include "engine/cuda/status.h"

namespace yoke {

Owned<cudaStream_t> make_stream();
Owned<cudaEvent_t> make_event(unsigned flags = cudaEventDisableTiming | cudaEventBlockingSync);
std::shared_ptr<std::byte> device_memory(size_t bytes);

/// Uploads go through pinned memory to a staging buffer on a stream of their own, while earlier kernels
/// run. The compute stream then copies them on, in order, because their destination may still be in use.
class UploadRing {
 public:
  /// For `step_bytes` of uploads in each step.
  UploadRing(size_t step_bytes, cudaStream_t compute);
  ~UploadRing();

  bool accepts(size_t bytes) const { return bytes <= capacity_; }
  void send(void* to, std::span<const std::byte> from);

 private:
  struct Transfer {
    size_t begin, end;
    Owned<cudaEvent_t> arrived, consumed;
  };

  size_t capacity_;
  size_t next_ = 0;
  cudaStream_t compute_;
  Owned<cudaStream_t> copy_;
  std::shared_ptr<std::byte> pinned_, staged_;
  std::deque<Transfer> in_flight_;
};

/// Small downloads into pinned slots, which the host waits for only when it reads them.
class LateDownloads {
 public:
  explicit LateDownloads(cudaStream_t compute);
  ~LateDownloads();

  std::function<void(std::span<std::byte>)> start(const void* from, size_t bytes);

 private:
  struct Slot {
    std::shared_ptr<std::byte> pinned;
    Owned<cudaEvent_t> arrived;
  };
  void add_slots();

  cudaStream_t compute_;
  /// A slot is free when nothing else holds it.
  std::vector<std::shared_ptr<Slot>> slots_;
};

}  // namespace yoke
