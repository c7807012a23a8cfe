#pragma once
// The flags of commands that can run as several ranks.

#include "tools/yoke/flags.h"
#include "train/distributed/process_group.h"

namespace yoke {

struct RankFlags {
  RankOptions options;

  void add_to(CLI::App& command);
  /// On this machine, as the flags ask.
  int processes(const DeviceFlags& device) const;
  /// Starts or joins the ranks, fills in `division`, and calls `work` in each with its connected device.
  /// Returns rank 0's result in its process, and null in every other.
  Json run(const DeviceFlags& device, BatchSharding& sharding,
           const std::function<Json(Device&, ProcessGroup&)>& work) const;
};

}  // namespace yoke
