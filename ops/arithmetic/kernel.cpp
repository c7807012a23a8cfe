#include "engine/kernel.h"

#include "ops/arithmetic/op.h"

namespace yoke {
namespace {

template <class S, class Operation, class Combine>
struct BinaryKernel {
  Operation op;
  bool accepts_slices = true;

  template <class B>
  static void run(const Launch& launch, Rows<const B> b) {
    const TensorType& type = launch.output().type;
    const auto a = launch.in<S>(0);
    const auto y = launch.out<S>();
    launch.map_channels<S>(type.rows(), type.channels(), [=] YOKE_KERNEL(int64_t row, auto lanes) {
      lanes.store(y[row], Combine{}(lanes.load(a[row]), lanes.load(b[row])));
    });
  }
  void run(const Launch& launch) const {
    if constexpr (!std::is_same_v<Operation, Divide>) {
      // With a pitch of 0, every row reads the same value for each channel.
      const bool is_per_channel = launch.input(1).type != launch.input(0).type;
      if (is_per_channel) return run(launch, Rows<const Real<S>>{launch.in<Real<S>>(1).data, 0});
    }
    run(launch, launch.in<S>(1));
  }
};

struct Plus {
  template <class V>
  YOKE_KERNEL V operator()(V a, V b) const {
    return a + b;
  }
};
struct Times {
  template <class V>
  YOKE_KERNEL V operator()(V a, V b) const {
    return a * b;
  }
};
struct Over {
  template <class V>
  YOKE_KERNEL V operator()(V a, V b) const {
    return a / b;
  }
};

template <class S>
using DivideKernel = BinaryKernel<S, Divide, Over>;
template <class S>
using AddKernel = BinaryKernel<S, Add, Plus>;
template <class S>
using MultiplyKernel = BinaryKernel<S, Multiply, Times>;

template <class S>
struct AffineKernel {
  Affine op;
  bool accepts_slices = true;

  void run(const Launch& launch) const {
    const TensorType& type = launch.output().type;
    const auto x = launch.in<S>(0);
    const auto y = launch.out<S>();
    const Affine affine = op;
    launch.map_channels<S>(type.rows(), type.channels(), [=] YOKE_KERNEL(int64_t row, auto lanes) {
      using V = typename decltype(lanes)::V;
      lanes.store(y[row], lanes.load(x[row]) * V(affine.scale) + V(affine.shift));
    });
  }
};

template <class S>
struct SumRowsKernel {
  SumRows op;
  bool accepts_slices = true;

  size_t workspace_bytes(const Node& node) const {
    return Launch::sum_workspace_bytes<S, 1>(node.input_types[0].rows(), node.input_types[0].channels());
  }
  void run(const Launch& launch) const {
    const TensorType& type = launch.input(0).type;
    const auto a = launch.in<S>(0);
    const auto b = launch.in<S>(1);
    auto* sum = launch.out<Real<S>>().data;
    launch.sum_channels<S, 1>(
        type.rows(), type.channels(), NoConstants{},
        [=] YOKE_KERNEL(int64_t row, auto lanes, int /*prepared*/, auto& sums) {
          const auto term = lanes.load(a[row]);
          sums[0] = sums[0] + (b.data != nullptr ? term * lanes.load(b[row]) : term);
        },
        [=] YOKE_KERNEL(int64_t channel, const auto& totals) {
          sum[channel] = static_cast<Real<S>>(totals[0]);
        });
  }
};

template <class S>
struct BlendKernel {
  Blend op;

  void run(const Launch& launch) const {
    using T = Real<S>;
    // Both are packed, so a filter with few input channels can be read as a few long rows.
    const TensorType& type = launch.input(0).type;
    const int64_t rows = type.shape.size() > 1 ? type.shape[0] : 1;
    const int64_t width = type.elements() / rows;
    const Rows<T> state{launch.state<T>(0).data, width};
    const Rows<const S> x{launch.in<S>(1).data, width};
    const auto keep = static_cast<T>(op.keep);
    const auto gain = static_cast<T>(op.gain);
    launch.map_channels<S>(rows, width, [=] YOKE_KERNEL(int64_t row, auto lanes) {
      using V = typename decltype(lanes)::V;
      lanes.store(state[row], V(keep) * lanes.load(state[row]) + V(gain) * lanes.load(x[row]));
    });
  }
};

template <class S>
struct AccumulateManyKernel {
  using T = Real<S>;
  /// The elements that one team adds.
  static constexpr int chunk = 2048;
  AccumulateMany op;

  struct Accumulation {
    T* state;
    /// What is added to the state. One of the two is null.
    const T* real;
    const S* half;
    int64_t elements;
    /// The chunks of this pair and of those before it.
    int64_t end_chunk;
  };

  void run(const Launch& launch) const {
    std::array<Accumulation, AccumulateMany::max_pairs> pairs{};
    int64_t chunks = 0;
    for (size_t i = 0; i < launch.input_count(); i += 2) {
      const TensorType& type = launch.input(i + 1).type;
      const bool is_real = type.dtype == dtype_of<T>();
      chunks += ceil_div(type.elements(), chunk);
      pairs.at(i / 2) = {.state = launch.state<T>(i).data,
                         .real = is_real ? launch.in<T>(i + 1).data : nullptr,
                         .half = is_real ? nullptr : launch.in<S>(i + 1).data,
                         .elements = type.elements(),
                         .end_chunk = chunks};
    }
    const auto gain = static_cast<T>(op.gain);
    launch.for_each_team(chunks, [=] YOKE_KERNEL(int64_t index, const Team& team) {
      int which = 0;
      while (pairs[which].end_chunk <= index) ++which;
      const Accumulation pair = pairs[which];
      const int64_t first = (index - (which > 0 ? pairs[which - 1].end_chunk : 0)) * chunk;
      const int64_t remaining = pair.elements - first;
      team.for_each(remaining < chunk ? remaining : chunk, [&](int64_t i) {
        pair.state[first + i] +=
            gain * (pair.real != nullptr ? pair.real[first + i] : static_cast<T>(pair.half[first + i]));
      });
    });
  }
};

const RegisterKernels<AddKernel, MultiplyKernel, DivideKernel, AffineKernel, SumRowsKernel, BlendKernel,
                      AccumulateManyKernel>
    arithmetic_kernels;

}  // namespace
}  // namespace yoke
