#include "engine/gpu_cards.h"

#include <nlohmann/json.hpp>

#include <array>
#include <regex>

namespace yoke {

std::span<const GpuCard> gpu_cards() {
  constexpr size_t mebibyte = 1 << 20;
  static constexpr std::array cards{
      GpuCard{"h100", "NVIDIA H100 80GB HBM3", 90, 81008 * mebibyte, 132, 2048, 32, 227 << 10, 50 << 20,
              1980000, 2619000},
      GpuCard{"a100", "NVIDIA A100-SXM4-40GB", 80, 40326 * mebibyte, 108, 2048, 32, 163 << 10, 40 << 20,
              1410000, 1215000},
      GpuCard{"2080ti", "NVIDIA GeForce RTX 2080 Ti", 75, 11019 * mebibyte, 68, 1024, 16, 64 << 10,
              5632 << 10, 1545000, 7000000},
      GpuCard{"v100", "Tesla V100-SXM2-16GB", 70, 16144 * mebibyte, 80, 2048, 32, 96 << 10, 6 << 20, 1530000,
              877000},
      GpuCard{"t4", "Tesla T4", 75, 14912 * mebibyte, 40, 1024, 16, 64 << 10, 4 << 20, 1590000, 5001000},
      GpuCard{"3090", "NVIDIA GeForce RTX 3090", 86, 24124 * mebibyte, 82, 1536, 16, 99 << 10, 6 << 20,
              1695000, 9751000},
      GpuCard{"4090", "NVIDIA GeForce RTX 4090", 89, 24080 * mebibyte, 128, 1536, 24, 99 << 10, 72 << 20,
              2520000, 10501000},
      GpuCard{"5090", "NVIDIA GeForce RTX 5090", 120, 32088 * mebibyte, 170, 1536, 24, 99 << 10, 96 << 20,
              2407000, 14001000},
  };
  return cards;
}

DType fastest_gpu_dtype(int capability, std::string_view name) {
  if (capability >= 80) return DType::bf16;
  // These Turing cards have no tensor cores, and cuDNN's float16 engines are known to give NaN on them.
  static const std::regex without_tensor_cores(
      R"(GTX 16\d\d|\bMX ?[45]50\b|\bT(400|500|550|600|1000|1200|2000)\b)");
  return std::regex_search(name.begin(), name.end(), without_tensor_cores) ? DType::f32 : DType::f16;
}

std::string GpuCard::cudnn_properties() const {
  return nlohmann::json{
      {"deviceName", name},
      {"deviceVer", capability * 10},
      {"totalGlobalMem", memory_bytes},
      {"multiProcessorCount", multiprocessors},
      {"maxThreadsPerSM", threads_per_multiprocessor},
      {"maxCtasPerSM", blocks_per_multiprocessor},
      {"maxSharedMemoryPerBlockOptin", shared_memory_bytes},
      {"reservedSharedMemoryPerBlock", capability >= 80 ? 1024 : 0},
      {"l2CacheSize", l2_bytes},
      {"smClockRateKHz", core_kilohertz},
      {"memClockRateKHz", memory_kilohertz},
      // The rest is the same for every card.
      {"warpSize", 32},
      {"maxThreadsPerBlock", 1024},
      {"maxBlockSize", {1024, 1024, 64}},
      {"maxGridSize", {2147483647, 65535, 65535}},
      {"maxRegistersPerSM", 65536},
      {"regsPerBlock", 65536},
      {"maxSharedMemoryPerBlock", 49152},
      {"supportCoopLaunch", 1},
      {"driverVer", 13000},
      {"isTccDriver", 0},
      {"cudaDeviceId", 0},
      {"pciDeviceId", 0},
  }
      .dump();
}

}  // namespace yoke
