// For kernels that sum across adjacent channels, whereas the loops of engine/launch_base.h keep channels
// apart.
//
//     for_each_run<S>(launch, rows, channels, [=] YOKE_KERNEL(int64_t row, const auto& run) {
//       const auto total = run.sum([&](auto lanes) { return lanes.load(x[row]); });
//       run.for_each([&](auto lanes) { lanes.store(y[row], typename decltype(lanes)::V(total)); });
//     });
//
// On a CPU, one thread takes a run. On a GPU, a team does, and so all its members must reach each `sum` and
// `max`.
#pragma once

#include <cmath>

#include "ops/teams.h"

namespace yoke {

#ifdef YOKE_CUDA
inline namespace on_gpu {

template <int Width>
struct ChannelRun {
  Team team;
  int length;

  __device__ bool is_leader() const { return team.is_leader(); }
  template <class Visit>
  __device__ void for_each(const Visit& visit) const {
    team.for_each(length / Width, [&](int step) { visit(Lanes<Width>{step * Width}); });
  }
  template <class Term>
  __device__ float sum(const Term& term) const {
    Pack<Width> sums(0);
    for_each([&](Lanes<Width> lanes) { sums = sums + term(lanes); });
    float total = 0;
    for (int lane = 0; lane < Width; ++lane) total += sums.lane[lane];
    return team_sum(team, total);
  }
  template <class Term>
  __device__ float max(const Term& term) const {
    float top = -INFINITY;
    for_each([&](Lanes<Width> lanes) {
      const Pack<Width> values = term(lanes);
      for (int lane = 0; lane < Width; ++lane) top = values.lane[lane] > top ? values.lane[lane] : top;
    });
    return team_max(team, top);
  }
};

template <class Body>
struct OnChannelRun {
  Body body;
  int64_t length;

  template <int Width>
  __device__ void operator()(int64_t index, Lanes<Width> /*lanes*/, const Team& team) const {
    body(index, ChannelRun<Width>{team, static_cast<int>(length)});
  }
};

/// Calls `body(index, run)` for each of `count` runs of `length` channels.
template <class S, class Body>
void for_each_run(const Launch& launch, int64_t count, int64_t length, const Body& body) {
  // A run is a line whose elements are one access wide.
  const int64_t width = launch.is_wide<S>(length) ? 16 / sizeof(S) : 1;
  launch.map_lines<S>(count, width, length / width, OnChannelRun<Body>{body, length});
}

}  // namespace on_gpu
#else
inline namespace HWY_NAMESPACE {

template <class T>
struct ChannelRun {
  int64_t length;

  static bool is_leader() { return true; }
  template <class Visit>
  void for_each(const Visit& visit) const {
    for_each_lanes<T, true>(0, length, visit);
  }
  template <class Term>
  T sum(const Term& term) const {
    const typename Pack<T>::Tag tag;
    Pack<T> sums(0);
    for_each(
        [&](auto lanes) { sums = sums + select(hn::FirstN(tag, lanes.count), term(lanes), Pack<T>(0)); });
    return hn::GetLane(hn::SumOfLanes(tag, sums.raw));
  }
  template <class Term>
  T max(const Term& term) const {
    const typename Pack<T>::Tag tag;
    Pack<T> top(-INFINITY);
    for_each([&](auto lanes) {
      const Pack<T> values = select(hn::FirstN(tag, lanes.count), term(lanes), top);
      top = select(values > top, values, top);
    });
    return hn::GetLane(hn::MaxOfLanes(tag, top.raw));
  }
};

/// Calls `body(index, run)` for each of `count` runs of `length` channels.
template <class S, class Body>
void for_each_run(const Launch& launch, int64_t count, int64_t length, const Body& body) {
  constexpr int64_t task_elements = 1 << 15;
  launch.for_each(
      count, [body, length](int64_t index) { body(index, ChannelRun<S>{length}); },
      ceil_div(task_elements, length));
}

}  // namespace HWY_NAMESPACE
#endif

}  // namespace yoke
