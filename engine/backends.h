// Each back end is a shared library, loaded on demand: one for each CPU instruction set and one for
// CUDA. So one executable serves every processor, and machines with and without NVIDIA's libraries.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/device.h"
#include "engine/gpu_cards.h"

namespace yoke {

/// The instruction sets that have a back end and that this processor runs, fastest first.
std::vector<std::string> cpu_targets();
/// 0 `threads` means one for each core; more threads than cores are allowed. An empty `target` means the
/// fastest.
std::unique_ptr<Device> open_cpu(int threads = 0, const std::string& target = "");

/// Throws InputError, with the reason, if the GPU cannot be used.
std::unique_ptr<Device> open_gpu(int index);
/// A line for how the CUDA back end was built, and one for each of NVIDIA's libraries. Throws InputError if
/// those that are needed are absent.
std::string gpu_libraries();
/// Plans for `card` with the real cuDNN, without a GPU. Throws InputError if cuDNN is absent or cannot.
std::unique_ptr<Backend> describe_gpu(const GpuCard& card);
/// The same with guessed workspaces, for machines without cuDNN.
std::unique_ptr<Backend> estimate_gpu(const GpuCard& card);

/// A function of the optional module libyoke_NAME.so; null if that was not built.
void* module_symbol(const std::string& name, const char* symbol);

}  // namespace yoke

// What a module exports.
extern "C" {
/// `parameter` is the thread count for a CPU and the index for a GPU.
[[gnu::visibility("default")]] yoke::Device* yoke_open_device(int parameter);
[[gnu::visibility("default")]] yoke::Backend* yoke_describe_gpu(const yoke::GpuCard& card);
[[gnu::visibility("default")]] const char* yoke_gpu_libraries();
}
