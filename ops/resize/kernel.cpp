#include "engine/kernel.h"

#include <algorithm>

#include "ops/resize/op.h"

namespace yoke {
namespace {

/// One axis of a resize, from `from` pixels to `to`.
template <class T>
struct ResizedAxis {
  /// The two source pixels that a resized one blends.
  struct Taps {
    int first, second;
    T second_weight;

    YOKE_HD T weight_of(int source) const {
      return (source == first ? 1 - second_weight : 0) + (source == second ? second_weight : 0);
    }
  };
  int from, to;

  YOKE_HD Taps taps(int index) const {
    // The position in the source, in units of 1 / (2 * to), which keep it exact.
    const int at = std::max((2 * index + 1) * from - to, 0);
    const int first = at / (2 * to);
    return {first, std::min(first + 1, from - 1), static_cast<T>(at % (2 * to)) / static_cast<T>(2 * to)};
  }
  /// No resized pixel outside this range reads `source`.
  YOKE_HD int first_reader(int source) const {
    return std::max((2 * source - 1) * to - from, 0) / (2 * from);
  }
  YOKE_HD int last_reader(int source) const {
    return std::min(((2 * source + 3) * to - from) / (2 * from), to - 1);
  }
};

template <class S>
struct ResizeBilinearKernel {
  ResizeBilinear op;
  bool accepts_slices = true;

  void run(const Launch& launch) const {
    const TensorType& type = launch.output().type;
    const PixelGrid from = pixels_of(launch.input(0).type);
    const PixelGrid to = pixels_of(type);
    const auto x = launch.in<S>(0);
    const auto y = launch.out<S>();
    launch.map_channels<S>(type.rows(), type.channels(), [=] YOKE_KERNEL(int64_t row, auto lanes) {
      using V = typename decltype(lanes)::V;
      const auto at = to.locate(row);
      const auto down = ResizedAxis<Real<S>>{from.height, to.height}.taps(at.y);
      const auto across = ResizedAxis<Real<S>>{from.width, to.width}.taps(at.x);
      const auto line = [&](int source) {
        return lanes.load(x[from.row(at.image, source, across.first)]) * V(1 - across.second_weight) +
               lanes.load(x[from.row(at.image, source, across.second)]) * V(across.second_weight);
      };
      lanes.store(y[row],
                  line(down.first) * V(1 - down.second_weight) + line(down.second) * V(down.second_weight));
    });
  }
};

template <class S>
struct ResizeBilinearGradKernel {
  ResizeBilinearGrad op;
  bool accepts_slices = true;

  void run(const Launch& launch) const {
    const TensorType& type = launch.output().type;
    const PixelGrid from = pixels_of(type);
    const PixelGrid to = pixels_of(launch.input(0).type);
    const auto dy = launch.in<S>(0);
    const auto dx = launch.out<S>();
    launch.map_channels<S>(type.rows(), type.channels(), [=] YOKE_KERNEL(int64_t row, auto lanes) {
      using V = typename decltype(lanes)::V;
      const auto at = from.locate(row);
      const ResizedAxis<Real<S>> down{from.height, to.height};
      const ResizedAxis<Real<S>> across{from.width, to.width};
      V sum(0);
      for (int x = across.first_reader(at.x); x <= across.last_reader(at.x); ++x) {
        const Real<S> weight = across.taps(x).weight_of(at.x);
        for (int y = down.first_reader(at.y); y <= down.last_reader(at.y); ++y)
          sum = sum + lanes.load(dy[to.row(at.image, y, x)]) * V(weight * down.taps(y).weight_of(at.y));
      }
      lanes.store(dx[row], sum);
    });
  }
};

const RegisterKernels<ResizeBilinearKernel, ResizeBilinearGradKernel> resize_kernels;

}  // namespace
}  // namespace yoke
