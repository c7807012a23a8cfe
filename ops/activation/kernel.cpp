#include "engine/kernel.h"

#include "ops/activation/dispatch.h"
#include "ops/activation/op.h"

namespace yoke {
namespace {

template <class S>
struct ActivateKernel {
  Activate op;
  bool accepts_slices = true;

  template <class Function>
  static void run(const Launch& launch, Function function) {
    const TensorType& type = launch.output().type;
    const auto x = launch.in<S>(0);
    const Real<S>* bias = launch.in<Real<S>>(1).data;
    const auto y = launch.out<S>();
    launch.map_channels<S, access_for<Function>>(
        type.rows(), type.channels(),
        [=] YOKE_KERNEL(auto lanes) {
          return bias != nullptr ? lanes.load(bias) : typename decltype(lanes)::V(0);
        },
        [=] YOKE_KERNEL(int64_t row, auto lanes, auto shift) {
          lanes.store(y[row], function.value(lanes.load(x[row]) + shift));
        });
  }
  void run(const Launch& launch) const {
    dispatch_activation<S>(launch, launch.output().type.channels(), op.activation,
                           [&](auto function) { run(launch, function); });
  }
};

template <class S>
struct BiasActivateKernel {
  BiasActivate op;
  bool accepts_slices = true;

  void run(const Launch& launch) const { ActivateKernel<S>{{op.activation}}.run(launch); }
};

template <class S>
struct ActivateGradKernel {
  ActivateGrad op;
  bool accepts_slices = true;

  template <class Function>
  static void run(const Launch& launch, Function function) {
    const TensorType& type = launch.output().type;
    const auto dy = launch.in<S>(0);
    const auto x = launch.in<S>(1);
    const auto dx = launch.out<S>();
    launch.map_channels<S, access_for<Function>>(
        type.rows(), type.channels(), [=] YOKE_KERNEL(int64_t row, auto lanes) {
          lanes.store(dx[row], lanes.load(dy[row]) * function.slope(lanes.load(x[row])));
        });
  }
  void run(const Launch& launch) const {
    dispatch_activation<S>(launch, launch.output().type.channels(), op.activation,
                           [&](auto function) { run(launch, function); });
  }
};

const RegisterKernels<ActivateKernel, BiasActivateKernel, ActivateGradKernel> activation_kernels;

}  // namespace
}  // namespace yoke
