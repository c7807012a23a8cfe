#include "engine/host_memory.h"

#include <malloc.h>

#include <algorithm>
#include <limits>

#include "engine/cgroups.h"

namespace yoke {

size_t available_host_bytes() {
  constexpr size_t unlimited = std::numeric_limits<size_t>::max();
  const size_t machine =
      read_kernel_number("/proc/meminfo", "MemAvailable:").value_or(unlimited / 1024) * 1024;
  return std::min(machine, cgroup_free_bytes().value_or(unlimited));
}

void release_freed_memory() {
  malloc_trim(0);
}

size_t resident_bytes() {
  return read_kernel_number("/proc/self/status", "VmRSS:").value_or(0) * 1024;
}

size_t peak_resident_bytes() {
  return read_kernel_number("/proc/self/status", "VmHWM:").value_or(0) * 1024;
}

}  // namespace yoke
