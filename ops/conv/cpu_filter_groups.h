#pragma once

#include <array>
#include <memory_resource>
#include <utility>
#include <vector>

#include "engine/cpu/launch.h"

namespace yoke {

/// Divides a convolution into tasks of one block of pixels and one group of filter panels. Each thread packs
/// the groups that it uses for itself, since reading what another core has just written can cost more.
class FilterGroups {
 public:
  struct Sizes {
    int64_t blocks, panels, panel_bytes;
    /// The bytes that staging all blocks writes.
    int64_t input_bytes;
  };
  struct Task {
    int64_t block, first_panel, end_panel;
    int thread;
    /// Whether the thread's slab lacks this task's group of panels, and whether it lacks its block of pixels.
    bool must_pack, must_stage;
  };

  FilterGroups() = default;
  /// Fewer groups stage the input less often, and more leave each thread less to pack.
  FilterGroups(const Sizes& sizes, int threads) : sizes_(sizes) {
    const int64_t budget = std::min(most_group_bytes, most_bytes / threads);
    // One thread's time, in units of bytes copied, with `each` panels in a group.
    const auto cost = [&](int64_t each) {
      const int64_t groups = ceil_div(sizes.panels, each);
      const int64_t tasks = ceil_div(groups * sizes.blocks, threads);
      const int64_t staging = tasks * (sizes.input_bytes / sizes.blocks);
      const int64_t packing = ceil_div(groups, threads) * each * sizes.panel_bytes;
      const int64_t multiplying = tasks * each * task_weight();
      return packing + staging + multiplying;
    };
    for (int64_t each = 2; each <= sizes.panels && each * sizes.panel_bytes <= budget; ++each) {
      if (cost(each) < cost(group_panels_)) group_panels_ = each;
    }
  }

  /// For a method that keeps a staged block between tasks, but no panel. A thread then does all the panels of
  /// one block before the next block.
  static FilterGroups keeping_blocks(const Sizes& sizes) {
    FilterGroups groups;
    groups.sizes_ = sizes;
    groups.keeps_blocks_ = true;
    return groups;
  }

  int64_t group_panels() const { return group_panels_; }

  template <class Body>
  void run(const Launch& launch, const Body& body) const {
    struct alignas(64) Held {
      int64_t group = -1, block = -1;
    };
    std::array<std::byte, 16 << 10> room;
    std::pmr::monotonic_buffer_resource stack(room.data(), room.size());
    std::pmr::vector<Held> held(launch.threads().size(), &stack);
    const int64_t groups = ceil_div(sizes_.panels, group_panels_);
    launch.threads().run(groups * sizes_.blocks, [&](int64_t task, int thread) {
      const Held now = keeps_blocks_ ? Held{task % groups, task / groups}
                                     : Held{task / sizes_.blocks, task % sizes_.blocks};
      const Held last = std::exchange(held[thread], now);
      const int64_t first = now.group * group_panels_;
      body(Task{now.block, first, std::min(sizes_.panels, first + group_panels_), thread,
                now.group != last.group, now.block != last.block});
    });
  }

 private:
  static constexpr int64_t most_group_bytes = 6 << 20, most_bytes = 96 << 20;

  /// Multiplying a block by a panel takes about as long as staging the block several times.
  int64_t task_weight() const { return 3 * sizes_.input_bytes / sizes_.blocks; }

  Sizes sizes_{};
  int64_t group_panels_ = 1;
  bool keeps_blocks_ = false;
};

}  // namespace yoke
