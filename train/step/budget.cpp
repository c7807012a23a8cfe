#include "train/step/budget.h"

#include "engine/host_memory.h"

namespace yoke {
namespace {

/// The CUDA context, loaded kernels, library handles and CUDA graphs.
constexpr size_t gpu_base_bytes = size_t{1} << 30;

}  // namespace

Budget Budget::of_gpu(size_t limit) {
  return {limit, gpu_base_bytes};
}

Budget Budget::of(const Device& device, std::optional<size_t> requested, int ranks_on_machine) {
  if (!device.is_host()) return of_gpu(std::min(device.free_bytes(), requested.value_or(no_limit)));
  const size_t resident = resident_bytes();
  // Unless asked for more, a tenth is left to the rest of the machine.
  const size_t available = device.free_bytes() / ranks_on_machine;
  return {requested ? std::min(*requested, resident + available) : resident + available / 10 * 9, resident};
}

size_t peak_bytes(const Device& device, size_t free_before) {
  return device.is_host() ? peak_resident_bytes() : free_before - std::min(free_before, device.free_bytes());
}

DType choose_precision(std::optional<DType> requested, const Backend& backend) {
  const DType chosen = requested.value_or(backend.fastest_dtype());
  require(backend.computes_in(chosen),
          "--precision: {} cannot compute in that; leave the flag out, or use fp32", backend.name());
  return chosen;
}

}  // namespace yoke
