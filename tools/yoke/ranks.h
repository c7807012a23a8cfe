// The flags of the commands that can run as several ranks.
#pragma once

#include "tools/yoke/flags.h"
#include "train/distributed/rank_info.h"

namespace yoke {

struct RankFlags {
  RankOptions options;

  /// Adds the flags that place this machine in a job. The others are settings of the run.
  void add_to(CLI::App& command);
  /// Starts or joins the ranks, and calls `work` in each with its session. Returns rank 0's result in rank
  /// 0's process, and null in every other.
  Json run(const TrainConfig& config, const std::function<Json(Session&)>& work) const;
};

}  // namespace yoke
