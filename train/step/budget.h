// What a device allows a command, and what it has used.
#pragma once

#include <optional>

#include "engine/plan.h"

namespace yoke {

struct Budget {
  /// For everything on the device; on the CPU, for the whole process.
  size_t limit = no_limit;
  /// Of that, what the program and its libraries take before any run.
  size_t base = 0;

  /// What is free on `device`, or `requested` if that is less. CPU ranks share their machine's memory.
  static Budget of(const Device& device, std::optional<size_t> requested, int ranks_on_machine = 1);
  static Budget of_gpu(size_t limit);
};

/// The most memory used so far: by the process for a CPU, and for a GPU what was free before and is not now.
size_t peak_bytes(const Device& device, size_t free_before);

/// `requested`, checked against what the back end has, or else its fastest.
DType choose_precision(std::optional<DType> requested, const Backend& backend);

}  // namespace yoke
