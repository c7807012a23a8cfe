// The stand-in card's identity, memory and faults, which the shim and the recorder share.
//
// Tests set them through the environment:
//
//     YOKE_SHIM_GPU_MIB     the card's memory; 16 GiB by default
//     YOKE_SHIM_NCCL_MIB    what NCCL takes at its first collective
//     YOKE_SHIM_KERNEL_MIB  what GPU 0 takes when its first graph is uploaded
//     YOKE_SHIM_FAULT       a name that `has_fault` is asked for
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <string_view>

namespace shim {

int current_gpu();
bool has_fault(std::string_view name);
/// The value of such a variable in bytes.
size_t mebibytes_in(const char* variable, size_t otherwise = 0);

/// False if the card has less than that free.
bool take_memory(size_t bytes);
void give_back_memory(size_t bytes);
cudaError_t load_kernels();

}  // namespace shim
