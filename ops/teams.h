// Reductions for kernels that work in teams (engine/launch_base.h).
#pragma once

#include <array>

#include "engine/kernel.h"

namespace yoke {

/// Gives every member the sum of all members' values, which are numbers or packs.
template <class V>
YOKE_KERNEL V team_sum(const Team& team, V value) {
  return team.reduce(value, [](V a, V b) { return a + b; });
}

template <class V>
YOKE_KERNEL V team_max(const Team& team, V value) {
  return team.reduce(value, [](V a, V b) {
    if constexpr (std::is_arithmetic_v<V>) {
      return b > a ? b : a;
    } else {
      return select(b > a, b, a);
    }
  });
}

/// Waits for all members, so that each sees what the others have written.
YOKE_KERNEL inline void team_barrier(const Team& team) {
  team_sum(team, 0);
}

/// Running sums of a loss's terms. They are doubles, so that it hardly matters how the terms are grouped.
template <int N>
struct Totals {
  std::array<double, N> terms;

  YOKE_HD double& operator[](int index) { return terms[index]; }
  friend YOKE_HD Totals operator+(Totals a, const Totals& b) {
    for (int i = 0; i < N; ++i) a.terms[i] += b.terms[i];
    return a;
  }
};

/// The first stage of a sum in a fixed order. A team adds up `chunk` items by calling `add(item, totals)`,
/// and leaves their totals in `partials`, which has room for every chunk.
template <int N, class Add>
struct SumChunk {
  int items, chunk;
  Totals<N>* partials;
  Add add;

  YOKE_KERNEL void operator()(int64_t index, const Team& team) const {
    const int first = static_cast<int>(index) * chunk;
    Totals<N> totals{};
    const int remaining = items - first;
    team.for_each(remaining < chunk ? remaining : chunk, [&](int i) { add(first + i, totals); });
    totals = team_sum(team, totals);
    if (team.is_leader()) partials[index] = totals;
  }
};

/// The second stage, in which one team adds up the totals of `count` chunks.
template <int N>
YOKE_KERNEL Totals<N> sum_partials(const Team& team, const Totals<N>* partials, int64_t count) {
  Totals<N> totals{};
  team.for_each(count, [&](int64_t index) { totals = totals + partials[index]; });
  return team_sum(team, totals);
}

}  // namespace yoke
