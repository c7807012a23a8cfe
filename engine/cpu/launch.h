// Runs kernel bodies on the CPU's threads and SIMD lanes. `LaunchBase` describes the interface.
#pragma once

#include <algorithm>
#include <array>

#include "engine/cpu/pack.h"
#include "engine/launch_base.h"
#include "engine/threads.h"

namespace yoke {

using ElementTypes = TypeList<float, double>;
#ifdef YOKE_CPU_TARGET
constexpr auto kernel_owner = YOKE_CPU_TARGET;
#else
constexpr auto kernel_owner = "cpu";
#endif

struct Context {
  ThreadPool threads;
  std::shared_ptr<Collectives> collectives = {};
};

class Launch : public LaunchBase {
 public:
  Launch(const Operands& operands, const Context& context)
      : LaunchBase(operands), context_(context), threads_(context.threads) {}

  const Context& context() const { return context_; }
  const ThreadPool& threads() const { return threads_; }

  /// Declares memory that is no operand's start. The CPU reads at any alignment, so it need not know.
  template <class T>
  const Launch& touching(Rows<T> /*rows*/) const {
    return *this;
  }

  template <class Body>
  void for_each(int64_t count, const Body& body, int64_t grain = 1024) const {
    const int64_t chunk = std::max(grain, ceil_div(count, threads_.size() * tasks_per_thread));
    threads_.run(ceil_div(count, chunk), [&](int64_t task, int /*thread*/) {
      run_range(body, task * chunk, std::min(count, (task + 1) * chunk));
    });
  }

  template <class S, class Body>
  void map_channels(int64_t rows, int64_t channels, const Body& body) const {
    const auto map_row = [body, channels](int64_t row) {
      for_each_lanes<Real<S>>(channels, [&](auto lanes) { body(row, lanes); });
    };
    for_each(rows, map_row, ceil_div(task_elements, channels));
  }

  template <class S, class Prepare, class Body>
  void map_channels(int64_t rows, int64_t channels, const Prepare& prepare, const Body& body) const {
    const auto map_block = [prepare, body, rows, channels](int64_t block) {
      const int64_t end = std::min(rows, (block + 1) * block_rows);
      for_each_lanes<Real<S>>(channels, [&](auto lanes) {
        const auto prepared = prepare(lanes);
        for (int64_t row = block * block_rows; row < end; ++row) body(row, lanes, prepared);
      });
    };
    for_each(ceil_div(rows, block_rows), map_block, ceil_div(task_elements, block_rows * channels));
  }

  template <class S, int N>
  static size_t sum_workspace_bytes(int64_t rows, int64_t channels) {
    return round_up(ceil_div(rows, sum_chunk(rows, channels)) * N * padded<S>(channels) * sizeof(Real<S>),
                    memory_alignment);
  }

  template <class S, int N, class Prepare, class Term, class Finish>
  void sum_channels(int64_t rows, int64_t channels, const Prepare& prepare, const Term& term,
                    const Finish& finish) const {
    using T = Real<S>;
    const int64_t chunk = sum_chunk(rows, channels);
    const int64_t chunks = ceil_div(rows, chunk);
    const Rows<T> partials{workspace<T>(), padded<S>(channels)};
    threads_.run(chunks, [&](int64_t task, int /*thread*/) {
      sum_range<T, N>(prepare, term, task * chunk, std::min(rows, (task + 1) * chunk), channels,
                      {partials[task * N], partials.pitch});
    });
    for (int64_t channel = 0; channel < channels; ++channel) {
      std::array<double, N> totals{};
      for (int64_t part = 0; part < chunks; ++part) {
        for (int i = 0; i < N; ++i) totals[i] += partials[part * N + i][channel];
      }
      finish(channel, totals);
    }
  }

 private:
  static constexpr int64_t tasks_per_thread = 32;
  static constexpr int64_t task_elements = 1 << 15;
  static constexpr int64_t block_rows = 8;

  template <class S>
  static int64_t padded(int64_t channels) {
    return round_up(channels, Pack<Real<S>>::width);
  }

  /// Depends on the shape alone, so that sums do not change with the number of threads.
  static int64_t sum_chunk(int64_t rows, int64_t channels) {
    return std::max(ceil_div(2 * task_elements, channels), ceil_div(rows, 256));
  }

  // Bodies come by value: a private copy cannot be changed by their stores, so it stays in registers.
  template <class Body>
  [[gnu::flatten]] static void run_range(const Body body, int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) body(index);
  }

  template <class T, int N, class Prepare, class Term>
  [[gnu::flatten]] static void sum_range(const Prepare prepare, const Term term, int64_t begin, int64_t end,
                                         int64_t channels, Rows<T> totals) {
    std::fill_n(totals.data, N * totals.pitch, T{0});
    for (int64_t block = begin; block < end; block += block_rows) {
      for_each_lanes<T>(channels, [&](auto lanes) {
        const auto prepared = prepare(lanes);
        std::array<Pack<T>, N> sums;
        sums.fill(Pack<T>(0));
        for (int64_t row = block; row < std::min(end, block + block_rows); ++row) {
          term(row, lanes, prepared, sums);
        }
        for (int i = 0; i < N; ++i) {
          (Pack<T>::load(totals[i] + lanes.first) + sums[i]).store(totals[i] + lanes.first);
        }
      });
    }
  }

  const Context& context_;
  const ThreadPool& threads_;
};

}  // namespace yoke
