#include "engine/kernel.h"

#include "ops/pad_targets/op.h"

namespace yoke {
namespace {

template <class T>
struct PadTargetsKernel {
  PadTargets op;

  void run(const Launch& launch) const {
    const auto targets = launch.in<T>(0);
    const int* starts = launch.in<int>(1).data;
    const auto boxes = launch.out<T>(0);
    const auto one_hot = launch.out<T>(1);
    const auto mask = launch.out<T>(2);
    const int64_t images = launch.input(1).type.elements() - 1;
    const int64_t slots = op.slots;
    const int classes = op.classes;
    const auto width = static_cast<T>(op.image_width);
    const auto height = static_cast<T>(op.image_height);
    launch.for_each(images * slots, [=] YOKE_KERNEL(int64_t slot) {
      const int64_t image = slot / slots;
      const int64_t target = starts[image] + slot % slots;
      const bool is_real = target < starts[image + 1];
      mask[slot][0] = is_real ? T(1) : T(0);
      for (int i = 0; i < 4; ++i) {
        boxes[slot][i] = is_real ? targets[target][2 + i] * (i % 2 == 0 ? width : height) : T(0);
      }
      const int class_id = is_real ? static_cast<int>(targets[target][1]) : -1;
      for (int i = 0; i < classes; ++i) one_hot[slot][i] = i == class_id ? T(1) : T(0);
    });
  }
};

const RegisterRealKernels<PadTargetsKernel> pad_targets_kernels;

}  // namespace
}  // namespace yoke
