// What a device allows a command, and what it has used.
#pragma once

#include <optional>

#include "engine/plan.h"

namespace yoke {

struct Budget {
  /// For everything on the device; on the CPU, for the whole process.
  size_t limit = no_limit;
  /// Of that, what the program and its libraries take outside any plan.
  size_t base = 0;

  /// What is free on `device`, or `requested` if that is less. CPU ranks share their machine's memory. On a
  /// GPU, the base is measured after the libraries have run, and has `gpu_headroom` on top.
  static Budget of(Device& device, std::optional<size_t> requested, int ranks_on_machine = 1);
  /// For a card that is absent, so that the base is an estimate.
  static Budget of_absent_gpu(size_t limit, int ranks);
};

/// Left free at first, for the kernels and graphs that a GPU loads when a program first runs.
constexpr size_t gpu_headroom = size_t{256} << 20;

/// Whether a shortage of memory can explain a failure that has just happened on `device`. Libraries report
/// one under many names, such as "internal error".
bool may_have_run_short(const Device& device);

/// The most memory that the process has used so far; on a GPU, what it uses there now.
size_t peak_bytes(const Device& device);

}  // namespace yoke
