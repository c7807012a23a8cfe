#pragma once

#include <vector>

#include "train/distributed/link.h"
#include "train/distributed/rank_info.h"

namespace yoke {

struct Joined {
  /// Indexed by the rank at the other end. Rank 0 has a link to every other rank, and they have only the one
  /// to it.
  std::vector<Link> links;
  /// The numeric address at which the other ranks reach this one.
  std::string address;
};

/// Waits up to `seconds` for all ranks. Rank 0 listens only until then, and drops whatever connects without
/// proving that it has the job's key. Rank 0 proves the same to the others.
Joined join_job(const RankInfo& rank_info, double seconds);

}  // namespace yoke
