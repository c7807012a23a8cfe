#include "engine/kernel.h"

#include "op.h"

namespace {

template <class S>
struct ShuffleKernel {
  Shuffle op;
  bool accepts_slices = true;

  void run(const yoke::Launch& launch) const {
    const yoke::TensorType& type = launch.output().type;
    const auto x = launch.in<S>(0);
    const auto y = launch.out<S>();
    const int groups = op.groups;
    const int run = static_cast<int>(type.channels()) / groups;
    launch.map_channels<S>(type.rows(), type.channels(), [=] YOKE_KERNEL(int64_t row, auto lanes) {
      lanes.store(y[row], lanes.gather([&](int channel) {
        return x[row][channel % groups * run + channel / groups];
      }));
    });
  }
};

const yoke::RegisterKernels<ShuffleKernel> registered;

}  // namespace
