#include "tests/cuda_shim/card.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

namespace shim {
namespace {

int gpu_index = 0;
size_t taken_bytes = 0;

size_t total_bytes() {
  return mebibytes_in("YOKE_SHIM_GPU_MIB", 16 << 10);
}

/// The physical cards that the process sees.
std::vector<int> visible_gpus() {
  const char* variable = std::getenv("CUDA_VISIBLE_DEVICES");
  std::istringstream list(variable != nullptr ? variable : "0,1,2,3");
  std::vector<int> gpus;
  for (std::string number; std::getline(list, number, ',');) gpus.push_back(std::stoi(number));
  return gpus;
}

}  // namespace

int current_gpu() {
  return visible_gpus().at(gpu_index);
}

bool has_fault(std::string_view name) {
  const char* fault = std::getenv("YOKE_SHIM_FAULT");
  return fault != nullptr && name == fault;
}

size_t mebibytes_in(const char* variable, size_t otherwise) {
  const char* value = std::getenv(variable);
  return (value != nullptr ? std::stoul(value) : otherwise) << 20;
}

bool take_memory(size_t bytes) {
  if (bytes > total_bytes() - taken_bytes) return false;
  taken_bytes += bytes;
  return true;
}

void give_back_memory(size_t bytes) {
  taken_bytes -= bytes;
}

cudaError_t load_kernels() {
  static bool are_loaded = false;
  are_loaded = are_loaded || current_gpu() != 0 || take_memory(mebibytes_in("YOKE_SHIM_KERNEL_MIB"));
  return are_loaded ? cudaSuccess : cudaErrorMemoryAllocation;
}

}  // namespace shim

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *total = shim::total_bytes();
  *free = *total - shim::taken_bytes;
  return cudaSuccess;
}

cudaError_t cudaGetLastError() {
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = static_cast<int>(shim::visible_gpus().size());
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int index) {
  if (index >= std::ssize(shim::visible_gpus())) return cudaErrorInvalidDevice;
  shim::gpu_index = index;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int index) {
  *properties = {};
  std::ranges::copy(std::string_view("host shim"), properties->name);
  properties->uuid.bytes[0] = static_cast<char>(shim::visible_gpus().at(index));
  properties->major = 9;
  properties->multiProcessorCount = 132;
  properties->totalGlobalMem = shim::total_bytes();
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

const char* cudaGetErrorName(cudaError_t status) {
  if (status == cudaErrorMemoryAllocation) return "out of memory";
  const bool from_capture =
      status >= cudaErrorStreamCaptureUnsupported && status <= cudaErrorStreamCaptureWrongThread;
  return from_capture ? "illegal during capture" : "invalid call";
}

const char* cudaGetErrorString(cudaError_t /*status*/) {
  return "the shim refused it";
}
