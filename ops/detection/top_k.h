#pragma once

#include <array>
#include <climits>
#include <cmath>

#include "engine/kernel.h"

namespace yoke {

/// The `k` lowest keys that were offered, with their ids. Of equal keys the lower id comes first, so the
/// order of the offers does not matter. NaN is never taken.
template <class T, int Capacity>
class LowestK {
 public:
  struct Entry {
    T key;
    int id;

    YOKE_HD bool precedes(const Entry& other) const {
      return key < other.key || (key == other.key && id < other.id);
    }
  };

  YOKE_HD explicit LowestK(int k) : k_(k) {}

  YOKE_HD int size() const { return size_; }
  YOKE_HD const Entry& operator[](int index) const { return entries_[index]; }
  /// An offer with a higher key than this would be rejected.
  YOKE_HD T bound() const { return size_ < k_ ? T(INFINITY) : entries_[size_ - 1].key; }

  YOKE_HD void offer(T key, int id) {
    const Entry entry{key, id};
    if (!entry.precedes(size_ < k_ ? none() : entries_[size_ - 1])) return;
    if (size_ < k_) ++size_;
    int at = size_ - 1;
    for (; at > 0 && entry.precedes(entries_[at - 1]); --at) entries_[at] = entries_[at - 1];
    entries_[at] = entry;
  }

  /// Leaves every member with the lowest of all members' entries. An entry that several have counts once.
  YOKE_KERNEL void merge(const Team& team) {
    if (team.size == 1) return;
    const LowestK own = *this;
    int next = 0;
    for (size_ = 0; size_ < k_; ++size_) {
      const Entry offered = next < own.size_ ? own.entries_[next] : none();
      const Entry lowest = team.reduce(offered, [](Entry a, Entry b) { return b.precedes(a) ? b : a; });
      if (lowest.id == none().id) return;
      if (lowest.id == offered.id) ++next;
      entries_[size_] = lowest;
    }
  }

 private:
  YOKE_HD static Entry none() { return {T(INFINITY), INT_MAX}; }

  int k_;
  int size_ = 0;
  std::array<Entry, Capacity> entries_{};
};

}  // namespace yoke
