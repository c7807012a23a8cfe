#include "engine/kernel.h"

#include "ops/upsample/op.h"

namespace yoke {
namespace {

/// The rows of the large map that one pixel of the small map covers.
struct UpsampledSquare {
  PixelGrid small;
  int factor;

  template <class Visit>
  YOKE_KERNEL void for_each(int64_t small_row, const Visit& visit) const {
    const int64_t large_width = int64_t{small.width} * factor;
    const int64_t corner = (small_row / small.width * large_width + small_row % small.width) * factor;
    for (int i = 0; i < factor; ++i) {
      for (int j = 0; j < factor; ++j) visit(corner + i * large_width + j);
    }
  }
};

template <class S>
struct UpsampleKernel {
  Upsample op;
  bool accepts_slices = true;

  void run(const Launch& launch) const {
    const TensorType& type = launch.input(0).type;
    const UpsampledSquare square{pixels_of(type), op.factor};
    const auto x = launch.in<S>(0);
    const auto y = launch.out<S>();
    launch.map_channels<S>(type.rows(), type.channels(), [=] YOKE_KERNEL(int64_t row, auto lanes) {
      const auto value = lanes.load(x[row]);
      square.for_each(row, [&](int64_t large_row) { lanes.store(y[large_row], value); });
    });
  }
};

template <class S>
struct UpsampleGradKernel {
  UpsampleGrad op;
  bool accepts_slices = true;

  void run(const Launch& launch) const {
    const TensorType& type = launch.output().type;
    const UpsampledSquare square{pixels_of(type), op.factor};
    const auto dy = launch.in<S>(0);
    const auto addend = launch.in<S>(1);
    const auto dx = launch.out<S>();
    launch.map_channels<S>(type.rows(), type.channels(), [=] YOKE_KERNEL(int64_t row, auto lanes) {
      using V = typename decltype(lanes)::V;
      V sum = addend.data != nullptr ? lanes.load(addend[row]) : V(0);
      square.for_each(row, [&](int64_t large_row) { sum = sum + lanes.load(dy[large_row]); });
      lanes.store(dx[row], sum);
    });
  }
};

const RegisterKernels<UpsampleKernel, UpsampleGradKernel> upsample_kernels;

}  // namespace
}  // namespace yoke
