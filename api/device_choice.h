// Turns --device and --threads into a device.
//
//   Session session(DeviceChoice{.device = "0"}.opener(), hooks);
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/session.h"

namespace yoke {

struct TrainConfig;

struct DeviceChoice {
  /// "cpu", or GPUs such as "0" or "0,1,2,3", one for each rank on the machine. Empty means the rank's GPU if
  /// it is usable, and else the CPU.
  std::string device = {};
  /// On a CPU. Zero divides the cores among the ranks that run on them.
  int threads = 0;
  /// On a GPU: choose cuDNN's engines by timing them.
  bool autotune = false;

  /// The GPUs that `device` names by number.
  std::vector<int> gpus() const;
  /// The device of this rank of `group`. When the default falls back to the CPU, it says why.
  std::unique_ptr<Device> open(const ProcessGroup& group = {}) const;
  Session::OpenDevice opener() const;
};

DeviceChoice device_choice_of(const TrainConfig& config);
/// The number of ranks that the config asks for on each machine.
int local_rank_count(const TrainConfig& config);

}  // namespace yoke
