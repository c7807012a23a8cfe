#include "engine/kernel.h"

#include "ops/reduce/op.h"

namespace yoke {
namespace {

/// A packed tensor as [outer, count, inner], where `count` is the axis.
struct Split {
  int64_t outer, count, inner;

  Split(const Shape& shape, int axis)
      : outer(elements_of({shape.begin(), shape.begin() + axis})),
        count(shape[axis]),
        inner(elements_of({shape.begin() + axis + 1, shape.end()})) {}
  /// One row for each position along the axis.
  template <class T>
  YOKE_HD Rows<T> line(T* data, int64_t index) const {
    return {data + index * count * inner, inner};
  }
};

template <class S>
struct ReduceKernel {
  Reduce op;

  void run(const Launch& launch) const {
    const Split split(launch.input(0).type.shape, op.axis);
    const S* x = launch.in<S>(0).data;
    const Rows<S> y{launch.out<S>().data, split.inner};
    const bool is_max = op.kind == Reduce::Kind::max;
    const double factor = op.kind == Reduce::Kind::mean ? 1 / static_cast<double>(split.count) : 1;
    launch.map_channels<S>(split.outer, split.inner, [=] YOKE_KERNEL(int64_t index, auto lanes) {
      const auto line = split.line(x, index);
      auto result = lanes.load(line[0]);
      for (int64_t i = 1; i < split.count; ++i) {
        const auto value = lanes.load(line[i]);
        result = is_max ? select(value > result, value, result) : result + value;
      }
      lanes.store(y[index], result * decltype(result)(factor));
    });
  }
};

template <class S>
struct ReduceMaxGradKernel {
  ReduceMaxGrad op;

  void run(const Launch& launch) const {
    const Split split(launch.input(1).type.shape, op.axis);
    const Rows<const S> dy{launch.in<S>(0).data, split.inner};
    const S* x = launch.in<S>(1).data;
    const Rows<const S> y{launch.in<S>(2).data, split.inner};
    S* dx = launch.out<S>().data;
    launch.map_channels<S>(split.outer, split.inner, [=] YOKE_KERNEL(int64_t index, auto lanes) {
      using V = typename decltype(lanes)::V;
      const V best = lanes.load(y[index]);
      V unclaimed = lanes.load(dy[index]);
      for (int64_t i = 0; i < split.count; ++i) {
        const auto wins = lanes.load(split.line(x, index)[i]) == best;
        lanes.store(split.line(dx, index)[i], select(wins, unclaimed, V(0)));
        unclaimed = select(wins, V(0), unclaimed);
      }
    });
  }
};

template <class S>
struct SoftmaxKernel {
  Softmax op;

  void run(const Launch& launch) const {
    const Split split(launch.input(0).type.shape, op.axis);
    const S* x = launch.in<S>(0).data;
    S* y = launch.out<S>().data;
    const double scale = op.scale;
    launch.map_channels<S>(split.outer, split.inner, [=] YOKE_KERNEL(int64_t index, auto lanes) {
      using V = typename decltype(lanes)::V;
      const auto line = split.line(x, index);
      V top = lanes.load(line[0]);
      for (int64_t i = 1; i < split.count; ++i) {
        const V value = lanes.load(line[i]);
        top = select(value > top, value, top);
      }
      const auto weight = [&](int64_t i) { return exp((lanes.load(line[i]) - top) * V(scale)); };
      V total(0);
      for (int64_t i = 0; i < split.count; ++i) total = total + weight(i);
      const V share = V(1) / total;
      for (int64_t i = 0; i < split.count; ++i) lanes.store(split.line(y, index)[i], weight(i) * share);
    });
  }
};

template <class S>
struct SoftmaxGradKernel {
  SoftmaxGrad op;

  void run(const Launch& launch) const {
    const Split split(launch.input(0).type.shape, op.softmax.axis);
    const S* dy = launch.in<S>(0).data;
    const S* y = launch.in<S>(1).data;
    S* dx = launch.out<S>().data;
    const double scale = op.softmax.scale;
    launch.map_channels<S>(split.outer, split.inner, [=] YOKE_KERNEL(int64_t index, auto lanes) {
      using V = typename decltype(lanes)::V;
      const auto slopes = split.line(dy, index);
      const auto shares = split.line(y, index);
      V mean(0);
      for (int64_t i = 0; i < split.count; ++i) mean = mean + lanes.load(slopes[i]) * lanes.load(shares[i]);
      for (int64_t i = 0; i < split.count; ++i) {
        lanes.store(split.line(dx, index)[i],
                    (lanes.load(slopes[i]) - mean) * lanes.load(shares[i]) * V(scale));
      }
    });
  }
};

const RegisterKernels<ReduceKernel, ReduceMaxGradKernel, SoftmaxKernel, SoftmaxGradKernel> registered;

}  // namespace
}  // namespace yoke
