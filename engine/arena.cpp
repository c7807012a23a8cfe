#include "engine/arena.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <numeric>

#include "engine/portable.h"

namespace yoke {
namespace {

/// The start of the tightest gap that `buffer` fits among `placed`, which is sorted by offset.
size_t best_offset(const Buffer& buffer, const std::vector<const Buffer*>& placed) {
  size_t end = 0;
  size_t best = 0;
  size_t best_gap = std::numeric_limits<size_t>::max();
  for (const Buffer* other : placed) {
    if (other->first > buffer.last || other->last < buffer.first) continue;
    if (other->offset >= end + buffer.bytes && other->offset - end < best_gap) {
      best = end;
      best_gap = other->offset - end;
    }
    end = std::max(end, other->offset + padded_bytes(*other));
  }
  return best_gap == std::numeric_limits<size_t>::max() ? end : best;
}

/// Places the buffers of highest priority first.
size_t pack_in_order(std::vector<Buffer>& buffers, const std::vector<double>& priorities) {
  std::multimap<double, Buffer*, std::greater<>> order;
  for (size_t i = 0; i < buffers.size(); ++i) order.emplace(priorities[i], &buffers[i]);
  std::vector<const Buffer*> placed;
  size_t arena = 0;
  for (const auto& [priority, buffer] : order) {
    buffer->offset = best_offset(*buffer, placed);
    placed.insert(std::ranges::upper_bound(placed, buffer->offset, {}, &Buffer::offset), buffer);
    arena = std::max(arena, buffer->offset + padded_bytes(*buffer));
  }
  return arena;
}

}  // namespace

size_t padded_bytes(const Buffer& buffer) {
  return round_up(static_cast<int64_t>(buffer.bytes), memory_alignment);
}

size_t pack_buffers(std::vector<Buffer>& buffers) {
  constexpr int attempts = 6;
  const size_t bound = buffers.empty() ? 0 : std::ranges::max(live_bytes(buffers));
  const size_t good_enough = bound + bound / 40;
  std::vector<double> priorities(buffers.size());
  std::ranges::transform(buffers, priorities.begin(), &Buffer::bytes);
  std::vector<Buffer> tried = buffers;
  size_t best = std::numeric_limits<size_t>::max();
  for (int attempt = 0; attempt < attempts && best > good_enough; ++attempt) {
    const size_t arena = pack_in_order(tried, priorities);
    if (arena < best) buffers = tried;
    best = std::min(best, arena);
    // A buffer that ended beyond the lower bound is placed earlier in the next attempt.
    for (size_t i = 0; i < tried.size(); ++i) {
      if (tried[i].offset + tried[i].bytes > bound) priorities[i] *= 4;
    }
  }
  return best;
}

std::vector<size_t> live_bytes(const std::vector<Buffer>& buffers) {
  int last_step = -1;
  for (const Buffer& buffer : buffers) last_step = std::max(last_step, buffer.last);
  std::vector<size_t> live(last_step + 3);
  for (const Buffer& buffer : buffers) {
    live[buffer.first + 1] += padded_bytes(buffer);
    live[buffer.last + 2] -= padded_bytes(buffer);
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  live.pop_back();
  return live;
}

}  // namespace yoke
