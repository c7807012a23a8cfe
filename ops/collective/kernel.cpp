#include "engine/kernel.h"

#include "engine/collectives.h"
#include "ops/collective/op.h"

namespace yoke {
namespace {

Collectives& collectives_of(const Launch& launch) {
  ensure(launch.context().collectives != nullptr, "the device is not connected to other ranks");
  return *launch.context().collectives;
}

template <class S>
struct AllReduceStartKernel {
  static constexpr KernelTraits traits{.runs_alone = true};
  AllReduceStart op;

  void run(const Launch& launch) const {
    const TensorView& state = launch.input(0);
    collectives_of(launch).start_all_reduce(state.data, state.type.dtype, state.type.elements());
  }
};

template <class S>
struct AllReduceWaitKernel {
  static constexpr KernelTraits traits{.runs_alone = true};
  AllReduceWait op;

  void run(const Launch& launch) const { collectives_of(launch).wait_for_all_reduces(); }
};

/// Room for two doubles for each element.
size_t pairs_bytes(const Node& node) {
  return 2 * sizeof(double) * node.input_types[0].elements();
}

template <class S>
struct AllReduceKernel {
  static constexpr KernelTraits traits{.runs_alone = true};
  AllReduce op;

  size_t workspace_bytes(const Node& node) const { return pairs_bytes(node); }
  void run(const Launch& launch) const {
    using T = Real<S>;
    const int64_t size = launch.input(0).type.elements();
    const size_t last = launch.input_count() - 1;
    const int64_t count = size * static_cast<int64_t>(launch.input_count());
    const T* a = launch.in<T>(0).data;
    const T* b = launch.in<T>(last).data;
    T* sum_a = launch.out<T>(0).data;
    T* sum_b = launch.out<T>(last).data;
    // Both vectors travel in one buffer.
    T* sums = launch.workspace<T>();
    launch.for_each(count, [=] YOKE_KERNEL(int64_t i) { sums[i] = i < size ? a[i] : b[i - size]; });
    collectives_of(launch).all_reduce(sums, dtype_of<T>(), count);
    launch.for_each(count, [=] YOKE_KERNEL(int64_t i) {
      T& result = i < size ? sum_a[i] : sum_b[i - size];
      result = sums[i];
    });
  }
};

/// Sums the first two raw moments, in float64 so that their difference keeps its digits.
template <class S>
struct MergeMomentsKernel {
  static constexpr KernelTraits traits{.runs_alone = true};
  MergeMoments op;

  size_t workspace_bytes(const Node& node) const { return pairs_bytes(node); }
  void run(const Launch& launch) const {
    using T = Real<S>;
    const int64_t channels = launch.input(0).type.elements();
    const T* own_mean = launch.in<T>(0).data;
    const T* own_variance = launch.in<T>(1).data;
    T* mean = launch.out<T>(0).data;
    T* variance = launch.out<T>(1).data;
    auto* sums = launch.workspace<double>();
    const double fraction = op.fraction;
    launch.for_each(channels, [=] YOKE_KERNEL(int64_t i) {
      const double centre = own_mean[i];
      sums[2 * i] = fraction * centre;
      sums[2 * i + 1] = fraction * (own_variance[i] + centre * centre);
    });
    collectives_of(launch).all_reduce(sums, DType::f64, 2 * channels);
    launch.for_each(channels, [=] YOKE_KERNEL(int64_t i) {
      const double spread = sums[2 * i + 1] - sums[2 * i] * sums[2 * i];
      mean[i] = static_cast<T>(sums[2 * i]);
      variance[i] = static_cast<T>(spread < 0 ? 0 : spread);
    });
  }
};

const RegisterRealKernels<AllReduceStartKernel, AllReduceWaitKernel, AllReduceKernel, MergeMomentsKernel>
    collective_kernels;

}  // namespace
}  // namespace yoke
