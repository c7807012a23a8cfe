#include "engine/cuda/transfers.h"

#include <algorithm>
#include <cstring>

#include "engine/device.h"
#include "engine/portable.h"

namespace yoke {
namespace {

constexpr size_t slot_bytes = 256;
constexpr size_t most_in_flight = 64;

std::shared_ptr<std::byte> pinned_memory(size_t bytes) {
  void* memory = nullptr;
  YOKE_CHECK(cudaMallocHost, &memory, bytes);
  return {static_cast<std::byte*>(memory), cudaFreeHost};
}

}  // namespace

Owned<cudaStream_t> make_stream() {
  cudaStream_t stream = nullptr;
  YOKE_CHECK(cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking);
  return {stream, cudaStreamDestroy};
}

Owned<cudaEvent_t> make_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  YOKE_CHECK(cudaEventCreateWithFlags, &event, flags);
  return {event, cudaEventDestroy};
}

std::shared_ptr<std::byte> device_memory(size_t bytes) {
  void* memory = nullptr;
  YOKE_CHECK(cudaMalloc, &memory, std::max<size_t>(bytes, 1));
  return {static_cast<std::byte*>(memory), cudaFree};
}

UploadRing::UploadRing(size_t step_bytes, cudaStream_t compute)
    : capacity_(2 * step_bytes + most_in_flight * memory_alignment),
      compute_(compute),
      copy_(make_stream()),
      pinned_(pinned_memory(capacity_)),
      staged_(device_memory(capacity_)) {}

UploadRing::~UploadRing() {
  cudaStreamSynchronize(compute_);
}

void UploadRing::send(void* to, std::span<const std::byte> from) {
  const size_t begin = next_ + from.size() <= capacity_ ? next_ : 0;
  const size_t end = begin + from.size();
  next_ = round_up(static_cast<int64_t>(end), memory_alignment);
  const auto is_in_the_way = [&](const Transfer& other) { return other.begin < end && begin < other.end; };
  while (in_flight_.size() >= most_in_flight || std::ranges::any_of(in_flight_, is_in_the_way)) {
    YOKE_CHECK(cudaEventSynchronize, in_flight_.front().consumed.get());
    in_flight_.pop_front();
  }

  const Transfer& transfer = in_flight_.emplace_back(Transfer{begin, end, make_event(), make_event()});
  std::memcpy(pinned_.get() + begin, from.data(), from.size());
  YOKE_CHECK(cudaMemcpyAsync, staged_.get() + begin, pinned_.get() + begin, from.size(),
             cudaMemcpyHostToDevice, copy_.get());
  YOKE_CHECK(cudaEventRecord, transfer.arrived.get(), copy_.get());
  YOKE_CHECK(cudaStreamWaitEvent, compute_, transfer.arrived.get(), 0);
  YOKE_CHECK(cudaMemcpyAsync, to, staged_.get() + begin, from.size(), cudaMemcpyDeviceToDevice, compute_);
  YOKE_CHECK(cudaEventRecord, transfer.consumed.get(), compute_);
}

LateDownloads::LateDownloads(cudaStream_t compute) : compute_(compute) {
  add_slots();
}

LateDownloads::~LateDownloads() {
  cudaStreamSynchronize(compute_);
}

void LateDownloads::add_slots() {
  const std::shared_ptr<std::byte> memory = pinned_memory(most_in_flight * slot_bytes);
  for (size_t i = 0; i < most_in_flight; ++i) {
    slots_.push_back(std::make_shared<Slot>(Slot{{memory, memory.get() + i * slot_bytes}, make_event()}));
  }
}

std::function<void(std::span<std::byte>)> LateDownloads::start(const void* from, size_t bytes) {
  ensure(bytes <= slot_bytes, "{} bytes are too many to download late", bytes);
  const auto is_free = [](const std::shared_ptr<Slot>& slot) { return slot.use_count() == 1; };
  if (std::ranges::none_of(slots_, is_free)) add_slots();
  const std::shared_ptr<Slot> slot = *std::ranges::find_if(slots_, is_free);
  YOKE_CHECK(cudaMemcpyAsync, slot->pinned.get(), from, bytes, cudaMemcpyDeviceToHost, compute_);
  YOKE_CHECK(cudaEventRecord, slot->arrived.get(), compute_);
  return [slot, bytes](std::span<std::byte> to) {
    YOKE_CHECK(cudaEventSynchronize, slot->arrived.get());
    std::copy_n(slot->pinned.get(), bytes, to.begin());
  };
}

}  // namespace yoke
