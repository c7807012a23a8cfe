#pragma once

#include <vector>

#include "train/distributed/link.h"
#include "train/distributed/rank_info.h"

namespace yoke {

struct Joined {
  /// By rank. Rank 0 has a link to each of the others, and they have only that to it.
  std::vector<Link> links;
  /// Where the others reach this rank.
  std::string address;
};

/// Waits up to `seconds` for all ranks. Rank 0 listens only until then, and drops whatever connects without
/// proving that it has the job's key. Rank 0 proves the same to the others.
Joined join_job(const RankInfo& rank_info, double seconds);

}  // namespace yoke
