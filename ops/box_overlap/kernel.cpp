#include "engine/kernel.h"

#include "ops/box_overlap/op.h"
#include "ops/detection/iou.h"

namespace yoke {
namespace {

template <class S>
YOKE_KERNEL Dual<Real<S>, true> overlap_of(const IouKind& kind, const S* a, const S* b) {
  using T = Real<S>;
  using V = Dual<T, true>;
  const auto moving = [a](int i) { return V::variable(static_cast<T>(a[i]), i); };
  const auto fixed = [b](int i) { return V(static_cast<T>(b[i])); };
  return measure(kind, Box<V>{moving(0), moving(1), moving(2), moving(3)},
                 Box<V>{fixed(0), fixed(1), fixed(2), fixed(3)});
}

template <class S>
struct BoxOverlapKernel {
  BoxOverlap op;

  void run(const Launch& launch) const {
    const IouKind kind{op.variant};
    const auto a = launch.in<S>(0);
    const auto b = launch.in<S>(1);
    S* y = launch.out<S>().data;
    launch.for_each(launch.input(0).type.rows(), [=] YOKE_KERNEL(int64_t row) {
      y[row] = static_cast<S>(overlap_of(kind, a[row], b[row]).value);
    });
  }
};

template <class S>
struct BoxOverlapGradKernel {
  BoxOverlapGrad op;

  void run(const Launch& launch) const {
    const IouKind kind{op.overlap.variant};
    const auto a = launch.in<S>(0);
    const auto b = launch.in<S>(1);
    const S* dy = launch.in<S>(2).data;
    const auto da = launch.out<S>();
    launch.for_each(launch.input(0).type.rows(), [=] YOKE_KERNEL(int64_t row) {
      const auto slopes = overlap_of(kind, a[row], b[row]).slopes;
      for (int i = 0; i < 4; ++i) da[row][i] = static_cast<S>(slopes[i] * static_cast<Real<S>>(dy[row]));
    });
  }
};

const RegisterRealKernels<BoxOverlapKernel, BoxOverlapGradKernel> box_overlap_kernels;

}  // namespace
}  // namespace yoke
