// Runs kernel bodies on the CPU's threads and SIMD lanes. `LaunchBase` describes the interface.
#pragma once

#include <algorithm>
#include <array>
#include <functional>

#include "engine/cpu/pack.h"
#include "engine/launch_base.h"
#include "engine/threads.h"

namespace yoke {
inline namespace HWY_NAMESPACE {

using ElementTypes = TypeList<float, double>;
using RealTypes = ElementTypes;
#ifdef YOKE_CPU_TARGET
constexpr auto kernel_owner = YOKE_CPU_TARGET;
#else
constexpr auto kernel_owner = "cpu";
#endif

struct Context {
  ThreadPool threads;
  std::shared_ptr<Collectives> collectives = {};
};

/// On a CPU, one thread does all of a team's work.
struct Team {
  static constexpr int size = 1;

  static bool is_leader() { return true; }
  template <class Index, class Visit>
  static void for_each(Index count, const Visit& visit) {
    for (Index index = 0; index < count; ++index) visit(index);
  }
  template <class T, class Combine>
  static T reduce(const T& value, const Combine& /*combine*/) {
    return value;
  }
};

class Launch : public LaunchBase {
 public:
  Launch(const Operands& operands, const Context& context)
      : LaunchBase(operands), context_(context), threads_(context.threads) {}

  const Context& context() const { return context_; }
  const ThreadPool& threads() const { return threads_; }

  /// The size of the workspace of a kernel with `workspace_is_slabs`, when each thread needs `bytes`.
  static size_t slabs_bytes(size_t bytes, int threads) {
    return round_up(static_cast<int64_t>(bytes), memory_alignment) * threads;
  }
  template <class T>
  T* slab(int64_t thread) const {
    return workspace<T>(operands().workspace_bytes / threads_.size() * thread);
  }

  /// Declares that a body accesses `rows`, which start inside an operand. Only a GPU cares about their
  /// alignment.
  template <class T>
  const Launch& touching(Rows<T> /*rows*/) const {
    return *this;
  }

  /// Whether the operands are of the kind that speed matters for. On a CPU, float64 is only for checking.
  template <class S>
  static bool is_wide(int64_t /*channels*/) {
    return can_be_wide<S>;
  }
  template <class S>
  static constexpr bool can_be_wide = std::is_same_v<S, float>;
  template <class S>
  static constexpr bool can_be_narrow = !can_be_wide<S>;

  template <class Body>
  void for_each(int64_t count, const Body& body, int64_t grain = 1024) const {
    const int64_t chunk = std::max(grain, ceil_div(count, threads_.size() * tasks_per_thread));
    threads_.run(ceil_div(count, chunk), [&](int64_t task, int /*thread*/) {
      run_range(body, task * chunk, std::min(count, (task + 1) * chunk));
    });
  }

  template <class Body>
  void for_each_team(int64_t count, const Body& body, int /*threads*/ = 0) const {
    for_each(
        count, [body](int64_t index) { body(index, Team{}); }, 1);
  }

  template <class S, class Body>
  void map_lines(int64_t rows, int64_t channels, int64_t length, const Body& body) const {
    const auto map_row = [body, channels](int64_t row) {
      for_each_lanes<Real<S>, true>(0, channels, [&](auto lanes) { body(row, lanes, Team{}); });
    };
    for_each(rows, map_row, ceil_div(task_elements, channels * length));
  }

  template <class S, Access = Access::either, class Body>
  void map_channels(int64_t rows, int64_t channels, const Body& body) const {
    map_rows<S>(rows, channels, std::identity(), body);
  }

  template <class S, class Locate, class Body>
  void map_rows(int64_t rows, int64_t channels, const Locate& locate, const Body& body) const {
    const auto map_row = [locate, body, channels](int64_t row) {
      const auto place = locate(row);
      for_each_lanes<Real<S>, true>(0, channels, [&](auto lanes) { body(place, lanes); });
    };
    for_each(rows, map_row, ceil_div(task_elements, channels));
  }

  template <class S, Access = Access::either, class Prepare, class Body>
  void map_channels(int64_t rows, int64_t channels, const Prepare& prepare, const Body& body) const {
    const int64_t chunk =
        std::max(ceil_div(task_elements, channels), ceil_div(rows, threads_.size() * tasks_per_thread));
    threads_.run(ceil_div(rows, chunk), [&](int64_t task, int /*thread*/) {
      map_range<Real<S>>(prepare, body, task * chunk, std::min(rows, (task + 1) * chunk), channels);
    });
  }

  template <class S, int N>
  static size_t sum_workspace_bytes(int64_t rows, int64_t channels) {
    return round_up(ceil_div(rows, sum_chunk(rows, channels)) * N * padded<S>(channels) * sizeof(Real<S>),
                    memory_alignment);
  }

  template <class S, int N, Access = Access::either, class Prepare, class Term, class Finish>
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
    constexpr int64_t group = 64;
    for (int64_t first = 0; first < channels; first += group) {
      const int64_t count = std::min(group, channels - first);
      std::array<std::array<double, group>, N> sums{};
      for (int64_t row = 0; row < chunks * N; ++row) {
        for (int64_t i = 0; i < count; ++i) sums[row % N][i] += partials[row][first + i];
      }
      for (int64_t i = 0; i < count; ++i) {
        std::array<double, N> totals{};
        for (int n = 0; n < N; ++n) totals[n] = sums[n][i];
        finish(first + i, totals);
      }
    }
  }

 private:
  static constexpr int64_t tasks_per_thread = 32;
  static constexpr int64_t task_elements = 1 << 15;
  /// The results of `prepare` are kept for this many groups of channels at a time.
  static constexpr int64_t span_groups = 64;

  /// A group of channels is processed for this many rows before the next group, which reuses its constants.
  /// With more rows, the accesses would be too scattered for the hardware's prefetchers.
  static int64_t block_rows(int64_t channels) { return std::clamp<int64_t>(256 / channels, 2, 16); }

  /// Calls `visit(first row, end row, lanes, prepared)`, nearly in the order of memory.
  template <class T, class Prepare, class Visit>
  static void for_each_block(const Prepare& prepare, int64_t begin, int64_t end, int64_t channels,
                             const Visit& visit) {
    constexpr int64_t span = span_groups * Pack<T>::width;
    const int64_t rows = block_rows(channels);
    std::array<decltype(prepare(Lanes<T, true>{})), span_groups> prepared;
    for (int64_t first = 0; first < channels; first += span) {
      const int64_t last = std::min(channels, first + span);
      const auto slot = [&](auto lanes) -> auto& {
        return prepared[static_cast<size_t>(lanes.first - first) / Pack<T>::width];
      };
      for_each_lanes<T>(first, last, [&](auto lanes) { slot(lanes) = prepare(lanes); });
      for (int64_t row = begin; row < end; row += rows) {
        for_each_lanes<T, true>(
            first, last, [&](auto lanes) { visit(row, std::min(end, row + rows), lanes, slot(lanes)); });
      }
    }
  }

  template <class T, class Prepare, class Body>
  [[gnu::flatten]] static void map_range(const Prepare prepare, const Body body, int64_t begin, int64_t end,
                                         int64_t channels) {
    for_each_block<T>(prepare, begin, end, channels,
                      [&](int64_t row, int64_t last, auto lanes, const auto prepared) {
                        for (; row < last; ++row) body(row, lanes, prepared);
                      });
  }

  template <class S>
  static int64_t padded(int64_t channels) {
    return round_up(channels, Pack<Real<S>>::width);
  }

  /// The rows that one task sums. It depends on the shape alone, so that sums do not change with the number
  /// of threads.
  static int64_t sum_chunk(int64_t rows, int64_t channels) {
    return std::max(ceil_div(2 * task_elements, channels), ceil_div(rows, 256));
  }

  // A body is passed by value: its stores cannot alias a private copy, so its captures stay in registers.
  template <class Body>
  [[gnu::flatten]] static void run_range(const Body body, int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) body(index);
  }

  template <class T, int N, class Prepare, class Term>
  [[gnu::flatten]] static void sum_range(const Prepare prepare, const Term term, int64_t begin, int64_t end,
                                         int64_t channels, Rows<T> totals) {
    std::fill_n(totals.data, N * totals.pitch, T{0});
    for_each_block<T>(prepare, begin, end, channels,
                      [&](int64_t row, int64_t last, auto lanes, const auto prepared) {
                        std::array<Pack<T>, N> sums;
                        YOKE_UNROLL
                        for (int i = 0; i < N; ++i) sums[i] = Pack<T>(0);
                        for (; row < last; ++row) term(row, lanes, prepared, sums);
                        YOKE_UNROLL
                        for (int i = 0; i < N; ++i)
                          (Pack<T>::load(totals[i] + lanes.first) + sums[i]).store(totals[i] + lanes.first);
                      });
  }

  const Context& context_;
  const ThreadPool& threads_;
};

}  // namespace HWY_NAMESPACE
}  // namespace yoke
