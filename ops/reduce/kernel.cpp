#include "engine/kernel.h"

#include <cmath>

#include "ops/axis_split.h"
#include "ops/channel_runs.h"
#include "ops/reduce/op.h"
#include "ops/teams.h"

namespace yoke {
namespace {

template <class S, class Lanes, class V = typename Lanes::V>
YOKE_KERNEL V max_of_line(const Team& team, Rows<const S> line, int64_t count, Lanes lanes) {
  V top(-INFINITY);
  team.for_each(count, [&](int64_t i) {
    const V value = lanes.load(line[i]);
    top = select(value > top, value, top);
  });
  return team_max(team, top);
}

template <class V, class Term>
YOKE_KERNEL V sum_of_line(const Team& team, int64_t count, const Term& term) {
  V total(0);
  team.for_each(count, [&](int64_t i) { total = total + term(i); });
  return team_sum(team, total);
}

template <class S>
struct ReduceKernel {
  Reduce op;

  void run(const Launch& launch) const {
    const AxisSplit split(launch.input(0).type.shape, op.axis);
    const S* x = launch.in<S>(0).data;
    const Rows<S> y{launch.out<S>().data, split.inner};
    const bool is_max = op.kind == Reduce::Kind::max;
    const double factor = op.kind == Reduce::Kind::mean ? 1 / static_cast<double>(split.count) : 1;
    if (split.inner == 1) {
      // Along the last axis, the lanes of a vector belong to one line.
      const Rows<const S> lines{x, split.count};
      return for_each_run<S>(launch, split.outer, split.count,
                             [=] YOKE_KERNEL(int64_t index, const auto& run) {
                               const auto term = [&](auto lanes) { return lanes.load(lines[index]); };
                               const Real<S> result = is_max ? run.max(term) : run.sum(term);
                               if (run.is_leader())
                                 *y[index] = static_cast<S>(result * static_cast<Real<S>>(factor));
                             });
    }
    const auto reduce = [=] YOKE_KERNEL(int64_t index, auto lanes, const Team& team) {
      using V = typename decltype(lanes)::V;
      const auto line = split.line(x, index);
      const V result =
          is_max ? max_of_line(team, line, split.count, lanes)
                 : sum_of_line<V>(team, split.count, [&](int64_t i) { return lanes.load(line[i]); });
      if (team.is_leader()) lanes.store(y[index], result * V(factor));
    };
    launch.map_lines<S>(split.outer, split.inner, split.count, reduce);
  }
};

template <class S>
struct ReduceMaxGradKernel {
  ReduceMaxGrad op;

  static void route_along_last_axis(const Launch& launch, const AxisSplit& split) {
    const auto count = static_cast<int>(split.count);
    const S* dy = launch.in<S>(0).data;
    const Rows<const S> x{launch.in<S>(1).data, count};
    const S* y = launch.in<S>(2).data;
    const Rows<S> dx{launch.out<S>().data, count};
    for_each_run<S>(launch, split.outer, count, [=] YOKE_KERNEL(int64_t index, const auto& run) {
      const auto best = static_cast<Real<S>>(y[index]);
      const auto slope = static_cast<Real<S>>(dy[index]);
      const auto from_end = [&](auto lanes) { return lanes.gather([&](int i) { return count - i; }); };
      const Real<S> winner = run.max([&](auto lanes) {
        using V = typename decltype(lanes)::V;
        return select(lanes.load(x[index]) == V(best), from_end(lanes), V(0));
      });
      run.for_each([&](auto lanes) {
        using V = typename decltype(lanes)::V;
        lanes.store(dx[index], select(from_end(lanes) == V(winner), V(slope), V(0)));
      });
    });
  }
  void run(const Launch& launch) const {
    const AxisSplit split(launch.input(1).type.shape, op.axis);
    if (split.inner == 1) return route_along_last_axis(launch, split);
    const Rows<const S> dy{launch.in<S>(0).data, split.inner};
    const S* x = launch.in<S>(1).data;
    const Rows<const S> y{launch.in<S>(2).data, split.inner};
    S* dx = launch.out<S>().data;
    const auto route = [=] YOKE_KERNEL(int64_t index, auto lanes, const Team& team) {
      using V = typename decltype(lanes)::V;
      const V best = lanes.load(y[index]);
      // Positions count from the end, so that the first maximum has the largest.
      V winner(0);
      team.for_each(split.count, [&](int64_t i) {
        const V position = select(lanes.load(split.line(x, index)[i]) == best, V(split.count - i), V(0));
        winner = select(position > winner, position, winner);
      });
      winner = team_max(team, winner);
      const V slope = lanes.load(dy[index]);
      team.for_each(split.count, [&](int64_t i) {
        lanes.store(split.line(dx, index)[i], select(winner == V(split.count - i), slope, V(0)));
      });
    };
    launch.map_lines<S>(split.outer, split.inner, split.count, route);
  }
};

template <class S>
struct SoftmaxKernel {
  Softmax op;

  void run(const Launch& launch) const {
    const AxisSplit split(launch.input(0).type.shape, op.axis);
    const S* x = launch.in<S>(0).data;
    S* y = launch.out<S>().data;
    const auto scale = static_cast<Real<S>>(op.scale);
    const auto normalize = [=] YOKE_KERNEL(int64_t index, auto lanes, const Team& team) {
      using V = typename decltype(lanes)::V;
      const auto line = split.line(x, index);
      const V top = max_of_line(team, line, split.count, lanes);
      const auto weight = [&](int64_t i) { return exp((lanes.load(line[i]) - top) * V(scale)); };
      const V reciprocal = V(1) / sum_of_line<V>(team, split.count, weight);
      team.for_each(split.count,
                    [&](int64_t i) { lanes.store(split.line(y, index)[i], weight(i) * reciprocal); });
    };
    launch.map_lines<S>(split.outer, split.inner, split.count, normalize);
  }
};

template <class S>
struct SoftmaxGradKernel {
  SoftmaxGrad op;

  void run(const Launch& launch) const {
    const AxisSplit split(launch.input(0).type.shape, op.softmax.axis);
    const S* dy = launch.in<S>(0).data;
    const S* y = launch.in<S>(1).data;
    S* dx = launch.out<S>().data;
    const auto scale = static_cast<Real<S>>(op.softmax.scale);
    const auto differentiate = [=] YOKE_KERNEL(int64_t index, auto lanes, const Team& team) {
      using V = typename decltype(lanes)::V;
      const auto slopes = split.line(dy, index);
      const auto probabilities = split.line(y, index);
      const V mean = sum_of_line<V>(
          team, split.count, [&](int64_t i) { return lanes.load(slopes[i]) * lanes.load(probabilities[i]); });
      team.for_each(split.count, [&](int64_t i) {
        lanes.store(split.line(dx, index)[i],
                    (lanes.load(slopes[i]) - mean) * lanes.load(probabilities[i]) * V(scale));
      });
    };
    launch.map_lines<S>(split.outer, split.inner, split.count, differentiate);
  }
};

const RegisterKernels<ReduceKernel, ReduceMaxGradKernel, SoftmaxKernel, SoftmaxGradKernel> reduce_kernels;

}  // namespace
}  // namespace yoke
