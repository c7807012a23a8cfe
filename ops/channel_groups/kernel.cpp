#include "engine/kernel.h"

#include "ops/channel_groups/op.h"
#include "ops/channel_runs.h"

namespace yoke {
namespace {

template <class S>
struct GroupSumKernel {
  GroupSum op;

  void run(const Launch& launch) const {
    const TensorType& type = launch.output().type;
    const int64_t size = type.channels() / op.groups;
    const Rows<const S> x{launch.in<S>(0).data, size};
    const Rows<S> y{launch.out<S>().data, size};
    constexpr int64_t shortest_run = 8;
    if (size < shortest_run) {
      // Such groups would leave most of a vector empty.
      return launch.for_each(type.rows() * op.groups, [=] YOKE_KERNEL(int64_t group) {
        Real<S> total = 0;
        for (int64_t i = 0; i < size; ++i) total += static_cast<Real<S>>(x[group][i]);
        for (int64_t i = 0; i < size; ++i) y[group][i] = static_cast<S>(total);
      });
    }
    for_each_run<S>(launch, type.rows() * op.groups, size, [=] YOKE_KERNEL(int64_t group, const auto& run) {
      const auto total = run.sum([&](auto lanes) { return lanes.load(x[group]); });
      run.for_each([&](auto lanes) { lanes.store(y[group], typename decltype(lanes)::V(total)); });
    });
  }
};

template <class S>
struct ShuffleChannelsKernel {
  ShuffleChannels op;
  bool accepts_slices = true;

  size_t workspace_bytes(const Node& node) const { return node.output_types[0].channels() * sizeof(int); }
  void run(const Launch& launch) const {
    const TensorType& type = launch.output().type;
    const int64_t groups = op.groups;
    const int64_t size = type.channels() / groups;
    // A table of each channel's source saves a division for every element.
    int* sources = launch.workspace<int>();
    launch.for_each(type.channels(), [=] YOKE_KERNEL(int64_t channel) {
      sources[channel] = static_cast<int>(channel % groups * size + channel / groups);
    });
    const auto x = launch.in<S>(0);
    const auto y = launch.out<S>();
    launch.map_channels<S>(type.rows(), type.channels(), [=] YOKE_KERNEL(int64_t row, auto lanes) {
      const S* from = x[row];
      lanes.store(y[row], lanes.gather([&](int channel) { return from[sources[channel]]; }));
    });
  }
};

const RegisterKernels<GroupSumKernel, ShuffleChannelsKernel> channel_group_kernels;

}  // namespace
}  // namespace yoke
