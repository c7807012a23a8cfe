#include "infer/budget.h"

#include "engine/executor.h"
#include "engine/host_memory.h"
#include "ops/arithmetic/op.h"
#include "ops/conv/op.h"

namespace yoke {
namespace {

constexpr size_t gibibyte = size_t{1} << 30;
/// Typical of the context, loaded kernels, library handles and CUDA graphs; and of NCCL's buffers.
constexpr size_t typical_gpu_base = gibibyte;
constexpr size_t typical_nccl_bytes = gibibyte;

/// cuDNN and cuBLASLt take memory at their first call, not when their handles are made.
void warm_up_libraries(Device& device) {
  const DType dtype = device.fastest_dtype();
  Graph graph;
  const auto ones = [&](const Shape& shape) { return graph.add(Fill{{dtype, shape}, 1}, {})[0]; };
  const Value by_cudnn = emit(Conv{1, 1}, {ones({1, 8, 8, 8}), ones({8, 3, 3, 8})});
  graph.output("by cuBLASLt", emit(Conv{}, {by_cudnn, ones({3, 1, 1, 8})}));
  try {
    evaluate(std::move(graph), device, {});
  } catch (const InputError&) {
    // No engine passed its self-check in this precision. The command may be using another.
  }
}

}  // namespace

Budget Budget::of_absent_gpu(size_t limit, int ranks) {
  return {limit, typical_gpu_base + (ranks > 1 ? typical_nccl_bytes : 0)};
}

Budget Budget::of(Device& device, std::optional<size_t> requested, int ranks_on_machine) {
  if (!device.is_host()) {
    warm_up_libraries(device);
    const size_t used = device.used_bytes();
    return {std::min(used + device.free_bytes(), requested.value_or(no_limit)), used + gpu_headroom};
  }
  const size_t resident = resident_bytes();
  // Unless asked for more, a tenth is left to the rest of the machine.
  const size_t available = device.free_bytes() / ranks_on_machine;
  return {requested ? std::min(*requested, resident + available) : resident + available / 10 * 9, resident};
}

bool may_have_run_short(const Device& device) {
  return !device.is_host() && device.free_bytes() < gibibyte;
}

size_t peak_bytes(const Device& device) {
  return device.is_host() ? peak_resident_bytes() : device.used_bytes();
}

}  // namespace yoke
