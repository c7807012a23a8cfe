#include "engine/kernel.h"

#include "ops/constant/op.h"
#include "ops/rows.h"

namespace yoke {
namespace {

template <class S>
struct FillKernel {
  Fill op;
  bool accepts_slices = true;

  void run(const Launch& launch) const {
    fill_rows(launch, op.type, launch.out<S>(), static_cast<Real<S>>(op.value));
  }
};

template <class S>
struct LiteralKernel {
  /// A GPU cannot read the op's vector, so each launch takes this many values among its arguments.
  static constexpr int64_t values_per_launch = 256;
  Literal op;

  void run(const Launch& launch) const {
    for (int64_t first = 0; first < std::ssize(op.values); first += values_per_launch) {
      const int64_t count = std::min(values_per_launch, std::ssize(op.values) - first);
      std::array<Real<S>, values_per_launch> values{};
      std::copy_n(op.values.begin() + first, count, values.begin());
      S* y = launch.out<S>().data + first;
      launch.for_each(count, [=] YOKE_KERNEL(int64_t i) { y[i] = static_cast<S>(values[i]); });
    }
  }
};

template <class S>
struct ArangeLikeKernel {
  ArangeLike op;

  void run(const Launch& launch) const {
    Real<S>* y = launch.out<Real<S>>().data;
    launch.for_each(launch.output().type.elements(),
                    [=] YOKE_KERNEL(int64_t i) { y[i] = static_cast<Real<S>>(i); });
  }
};

const RegisterKernels<FillKernel, LiteralKernel, ArangeLikeKernel> constant_kernels;

}  // namespace
}  // namespace yoke
