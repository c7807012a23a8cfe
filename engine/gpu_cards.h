// The cards that memory can be planned for without having one.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "engine/tensor.h"

namespace yoke {

struct GpuCard {
  /// As --gpu takes it.
  std::string_view key;
  std::string_view name;
  /// Such as 90 for compute capability 9.0.
  int capability;
  size_t memory_bytes;
  int multiprocessors, threads_per_multiprocessor, blocks_per_multiprocessor;
  int shared_memory_bytes, l2_bytes;
  int core_kilohertz, memory_kilohertz;

  /// The JSON of a cuDNN device-property descriptor.
  std::string cudnn_properties() const;
};

std::span<const GpuCard> gpu_cards();

/// The quickest type that trains safely on the card that its driver gives this name.
DType fastest_gpu_dtype(int capability, std::string_view name);

}  // namespace yoke
