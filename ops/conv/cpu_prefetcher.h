// Software prefetching, spread thinly through the micro-kernel's loop.
//
//     Prefetcher prefetcher;
//     prefetcher.add(next_tile, pixels, channels);
//     prefetcher.during(depth, [&](auto prefetch) {
//       for (int64_t k = 0; k < depth; ++k) {
//         prefetch(k);
//         block.add_product(...);
//       }
//     });
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "engine/cpu/pack.h"
#include "engine/portable.h"

namespace yoke {

template <class T>
constexpr int64_t cache_line_size = 64 / sizeof(T);
/// Packed weights of up to this size stay in a core's own cache, and need no prefetching.
constexpr size_t cached_filter_bytes = 320 << 10;

/// A queue of the cache lines that the next tile will need. An inner loop prefetches one in each iteration,
/// or turn, so that memory is read while the multipliers work. A prefetch is only a hint: it never changes a
/// result.
class Prefetcher {
 public:
  /// Queues `count` rows of `channels` elements, as far as there is room.
  template <class T>
  void add(Rows<const T> rows, int64_t count, int64_t channels) {
    if (rows.pitch == channels) {
      channels *= count;
      count = 1;
    }
    const int64_t lines = ceil_div(channels, cache_line_size<T>);
    int64_t size = size_;
    for (int64_t row = 0; row < count && size + lines <= capacity; ++row, size += lines) {
      const auto start = reinterpret_cast<uintptr_t>(rows[row]);
      auto next = hn::Add(hn::Set(tag, start), hn::ShiftLeft<6>(hn::Iota(tag, 0)));
      for (int64_t at = 0; at < lines; at += width, next = hn::Add(next, hn::Set(tag, width * 64)))
        hn::StoreU(next, tag, &lines_[size + at]);
    }
    size_ = size;
  }

  void clear() { size_ = taken_ = idle_ = 0; }
  /// Delays the prefetches so that they end with the last of `turns`. Earlier ones might be evicted before
  /// use.
  void finish_within(int64_t turns) { idle_ = turns - size_; }

  /// Calls `loop(prefetch)`, which may call `prefetch(turn)` for each turn below `turns`. Once the lines
  /// have run out, that compiles to nothing.
  template <class Loop>
  [[gnu::always_inline]] void during(int64_t turns, const Loop& loop) {
    idle_ -= turns;
    if (idle_ > 0 || taken_ >= size_ || taken_ + turns > capacity) return loop([](int64_t /*turn*/) {});
    const uintptr_t* lines = &lines_[taken_];
    taken_ += turns;
    // The last loop may have more turns than lines are left. It gets an address that is cached anyway.
    for (; size_ < taken_; ++size_) lines_[size_] = reinterpret_cast<uintptr_t>(this);
    loop([lines](int64_t turn) { __builtin_prefetch(std::bit_cast<const void*>(lines[turn]), 0, 2); });
  }

 private:
  static constexpr hn::ScalableTag<uintptr_t> tag{};
  static constexpr int64_t capacity = 16 << 10, width = hn::MaxLanes(tag);

  std::array<uintptr_t, capacity + width> lines_;
  /// The lines queued, the lines handed to loops, and the turns to let pass before the first prefetch.
  int64_t size_ = 0, taken_ = 0, idle_ = 0;
};

}  // namespace yoke
