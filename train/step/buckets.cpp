#include "train/step/buckets.h"

#include <algorithm>

namespace yoke {

std::vector<Bucket> gradient_buckets(const StateLayout& layout) {
  // From 256 KiB to 24 MiB of float32: large enough to hide latency, and small enough to start early.
  const int64_t filter_rows = layout.rows_through(Role::weight);
  const int64_t least_rows = std::clamp<int64_t>(filter_rows / 8, 512, 48 << 10);
  std::vector<Bucket> buckets;
  const auto add = [&](int64_t first, int64_t end) {
    if (end > first) buckets.push_back({fmt::format("bucket/{}", buckets.size()), first, end - first});
  };
  int64_t end = filter_rows;
  for (size_t entry = layout.entries().size(); entry-- > 0;) {
    const int64_t first = layout.first_row(entry);
    if (layout.entries()[entry].role != Role::weight) continue;
    // No computation is left to overlap the last bucket's all-reduce, so buckets shrink towards the first
    // layers.
    if (end - first < std::clamp<int64_t>(first, 512, least_rows)) continue;
    add(first, end);
    end = first;
  }
  add(0, end);
  add(filter_rows, layout.rows_through(Role::bias));
  return buckets;
}

}  // namespace yoke
