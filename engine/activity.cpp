#include "engine/activity.h"

#include <atomic>

namespace yoke {
namespace {

std::atomic<bool> is_active;

}  // namespace

void note_activity() {
  // Reading first keeps the cache line shared between the cores.
  if (!is_active.load(std::memory_order_relaxed)) is_active.store(true, std::memory_order_relaxed);
}

bool take_activity() {
  return is_active.exchange(false, std::memory_order_relaxed);
}

}  // namespace yoke
