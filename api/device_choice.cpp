#include "api/device_choice.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <sstream>

#include "engine/backends.h"
#include "engine/io/log.h"
#include "engine/threads.h"
#include "train/config/config.h"

namespace yoke {
namespace {

/// Reads "3", "cuda3" or "cuda:3", with any spaces around it.
std::optional<int> gpu_number(const std::string& item) {
  std::string word;
  std::string rest;
  std::istringstream(item) >> word >> rest;
  if (word.starts_with("cuda")) word.erase(0, word.starts_with("cuda:") ? 5 : 4);
  const bool is_number =
      !word.empty() && word.size() <= 3 && word.find_first_not_of("0123456789") == std::string::npos;
  if (!is_number || !rest.empty()) return std::nullopt;
  return std::stoi(word);
}

/// A scheduler may show each rank only its own GPU.
bool sees_one_gpu() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible != nullptr && std::strchr(visible, ',') == nullptr;
}

}  // namespace

std::vector<int> DeviceChoice::gpus() const {
  std::vector<int> numbers;
  if (device == "cpu" || device == "cuda") return numbers;
  std::istringstream list(device);
  for (std::string item; std::getline(list, item, ',');) {
    const std::optional<int> number = gpu_number(item);
    if (!number) refuse("--device: expected cpu or GPUs' numbers, such as 0 or 0,1,2,3, not '{}'", device);
    require(std::ranges::count(numbers, *number) == 0, "--device {}: each rank needs a GPU of its own",
            device);
    numbers.push_back(*number);
  }
  return numbers;
}

std::unique_ptr<Device> DeviceChoice::open(const ProcessGroup& group) const {
  const int cpu_threads =
      threads > 0 ? std::min(threads, core_count()) : std::max(1, core_count() / group.core_sharers());
  if (device == "cpu") return open_cpu(cpu_threads);
  const std::vector<int> named = gpus();
  const int local_rank = sees_one_gpu() ? 0 : group.local_rank();
  require(named.empty() || local_rank < std::ssize(named),
          "--device {} names fewer GPUs than this machine has ranks", device);
  std::unique_ptr<Device> gpu;
  try {
    gpu = open_gpu(named.empty() ? local_rank : named[local_rank]);
  } catch (const std::runtime_error& error) {
    require(device.empty(), "--device {}: no usable GPU: {}. Use --device cpu", device, error.what());
    say("Using the CPU, since there is no usable GPU: {}.", error.what());
    return open_cpu(cpu_threads);
  }
  if (autotune) gpu->enable_autotuning();
  return gpu;
}

Session::OpenDevice DeviceChoice::opener() const {
  return [choice = *this](const ProcessGroup& group) { return choice.open(group); };
}

DeviceChoice device_choice_of(const TrainConfig& config) {
  return {.device = config.device, .threads = config.threads, .autotune = config.autotune};
}

int local_rank_count(const TrainConfig& config) {
  const auto gpus = static_cast<int>(device_choice_of(config).gpus().size());
  require(config.processes == 0 || gpus == 0 || gpus == config.processes,
          "--nproc-per-node {} needs as many GPUs, but --device {} names {}", config.processes, config.device,
          gpus);
  return std::max({config.processes, gpus, 1});
}

}  // namespace yoke
