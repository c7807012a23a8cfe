// Runs a block's threads as fibers. One fiber goes on to the next thread unless a barrier stops it, so
// kernels without barriers need none.
#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "engine/error.h"
#include "tests/cuda_shim/runtime.h"

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

namespace shim {
namespace {

using boost::context::fiber;

/// Where a barrier returns to, and whether one did.
fiber scheduler;
bool reached_barrier = false;
/// Of the running thread, and the most of any thread.
int64_t visits = 0;
int64_t most_visits = 0;

size_t volume(dim3 size) {
  return size_t{size.x} * size.y * size.z;
}

uint3 position(size_t turn, dim3 size, bool reversed) {
  const size_t index = reversed ? volume(size) - 1 - turn : turn;
  return {static_cast<unsigned>(index % size.x), static_cast<unsigned>(index / size.x % size.y),
          static_cast<unsigned>(index / size.x / size.y)};
}

void run_block(const std::function<void()>& thread, bool reversed) {
  static const boost::context::pooled_fixedsize_stack stacks(128 << 10);
  std::vector<std::pair<uint3, fiber>> waiting;
  const auto resume = [&](fiber resumed) {
    reached_barrier = false;
    fiber stopped = std::move(resumed).resume();
    if (reached_barrier) waiting.emplace_back(threadIdx, std::move(stopped));
  };
  for (size_t started = 0; started < volume(blockDim);) {
    resume(fiber(std::allocator_arg, boost::context::pooled_fixedsize_stack(stacks), [&](fiber&& caller) {
      scheduler = std::move(caller);
      while (started < volume(blockDim)) {
        threadIdx = position(started++, blockDim, reversed);
        visits = 0;
        thread();
      }
      return std::move(scheduler);
    }));
  }
  bool diverged = false;
  while (!waiting.empty()) {
    diverged |= waiting.size() != volume(blockDim);
    for (auto& [index, stopped] : std::exchange(waiting, {})) {
      threadIdx = index;
      resume(std::move(stopped));
    }
  }
  yoke::ensure(!diverged, "some threads left before a barrier that others wait at");
}

}  // namespace

void barrier() {
  reached_barrier = true;
  const int64_t own_visits = visits;
  scheduler = std::move(scheduler).resume();
  visits = own_visits;
}

void count_visit() {
  most_visits = std::max(most_visits, ++visits);
}

void require_launchable(dim3 grid, dim3 block, size_t argument_bytes) {
  yoke::ensure(volume(block) > 0 && volume(block) <= 1024 && block.z <= 64 && volume(grid) > 0 &&
                   grid.x < 1U << 31 && grid.y <= 65535 && grid.z <= 65535 && argument_bytes <= 4096,
               "a launch of {}x{}x{} blocks of {}x{}x{} threads with {} bytes of arguments passes a limit",
               grid.x, grid.y, grid.z, block.x, block.y, block.z, argument_bytes);
}

void run_grid(dim3 grid, dim3 block, const std::function<void()>& thread) {
  const bool reversed = std::getenv("YOKE_SHIM_REVERSED") != nullptr;
  gridDim = grid;
  blockDim = block;
  for (size_t turn = 0; turn < volume(grid); ++turn) {
    blockIdx = position(turn, grid, reversed);
    run_block(thread, reversed);
  }
}

}  // namespace shim

/// The most points that one thread of one launch has looked at since the last call.
extern "C" [[gnu::visibility("default")]] int64_t yoke_shim_take_most_visits() {
  return std::exchange(shim::most_visits, 0);
}
