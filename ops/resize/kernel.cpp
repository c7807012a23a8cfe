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
  };
  /// No resized pixel outside this range reads `source`.
  struct Readers {
    int source, first, last;
  };
  int from, to;

  /// A resized pixel's position in the source, in units of 1 / (2 * to), which keep it exact.
  YOKE_HD int position(int index) const {
    return std::min(std::max((2 * index + 1) * from - to, 0), 2 * to * (from - 1));
  }
  YOKE_HD Taps taps(int index) const {
    const int at = position(index);
    const int first = at / (2 * to);
    return {first, std::min(first + 1, from - 1), static_cast<T>(at % (2 * to)) / static_cast<T>(2 * to)};
  }
  YOKE_HD Readers readers(int source) const {
    return {source, source == 0 ? 0 : ((2 * source - 1) * to + from) / (2 * from),
            std::min(((2 * source + 3) * to - from) / (2 * from), to - 1)};
  }
  /// How much of `source` a resized pixel takes, in the same units.
  YOKE_HD int share(int source, int index) const {
    const int distance = position(index) - 2 * to * source;
    return std::max(2 * to - std::max(distance, -distance), 0);
  }
};

template <class Span>
struct ResizedPixel {
  int64_t row, image;
  Span down, across;
};

template <class S>
struct ResizeBilinearKernel {
  using Axis = ResizedAxis<Real<S>>;
  using Pixel = ResizedPixel<typename Axis::Taps>;
  ResizeBilinear op;
  bool accepts_slices = true;

  void run(const Launch& launch) const {
    const TensorType& type = launch.output().type;
    const PixelGrid from = pixels_of(launch.input(0).type);
    const PixelGrid to = pixels_of(type);
    const Axis down{from.height, to.height};
    const Axis across{from.width, to.width};
    const auto x = launch.in<S>(0);
    const auto y = launch.out<S>();
    const auto locate = [=] YOKE_KERNEL(int64_t row) {
      const auto at = to.locate(row);
      return Pixel{row, at.image, down.taps(at.y), across.taps(at.x)};
    };
    launch.map_rows<S>(type.rows(), type.channels(), locate, [=] YOKE_KERNEL(const Pixel& at, auto lanes) {
      using V = typename decltype(lanes)::V;
      const auto line = [&](int source) {
        return lanes.load(x[from.row(at.image, source, at.across.first)]) * V(1 - at.across.second_weight) +
               lanes.load(x[from.row(at.image, source, at.across.second)]) * V(at.across.second_weight);
      };
      lanes.store(y[at.row], line(at.down.first) * V(1 - at.down.second_weight) +
                                 line(at.down.second) * V(at.down.second_weight));
    });
  }
};

template <class S>
struct ResizeBilinearGradKernel {
  using T = Real<S>;
  using Axis = ResizedAxis<T>;
  using Pixel = ResizedPixel<typename Axis::Readers>;
  ResizeBilinearGrad op;
  bool accepts_slices = true;

  void run(const Launch& launch) const {
    const TensorType& type = launch.output().type;
    const PixelGrid from = pixels_of(type);
    const PixelGrid to = pixels_of(launch.input(0).type);
    const Axis down{from.height, to.height};
    const Axis across{from.width, to.width};
    const double unit = 1 / (4.0 * to.height * to.width);
    const auto dy = launch.in<S>(0);
    const auto dx = launch.out<S>();
    const auto locate = [=] YOKE_KERNEL(int64_t row) {
      const auto at = from.locate(row);
      return Pixel{row, at.image, down.readers(at.y), across.readers(at.x)};
    };
    launch.map_rows<S>(type.rows(), type.channels(), locate, [=] YOKE_KERNEL(const Pixel& at, auto lanes) {
      using V = typename decltype(lanes)::V;
      V sum(0);
      for (int x = at.across.first; x <= at.across.last; ++x) {
        V column(0);
        for (int y = at.down.first; y <= at.down.last; ++y)
          column = column + lanes.load(dy[to.row(at.image, y, x)]) * V(down.share(at.down.source, y));
        sum = sum + column * V(across.share(at.across.source, x));
      }
      lanes.store(dx[at.row], sum * V(unit));
    });
  }
};

const RegisterKernels<ResizeBilinearKernel, ResizeBilinearGradKernel> resize_kernels;

}  // namespace
}  // namespace yoke
