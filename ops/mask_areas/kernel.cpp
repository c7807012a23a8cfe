#include "engine/kernel.h"

#include "ops/mask_areas/op.h"

namespace yoke {
namespace {

/// A thread takes a strip of one row, and adds each run of a mark to that mark's target.
template <class T>
struct MaskAreasKernel {
  using In = MaskAreas::In;
  static constexpr int strip_width = 32;
  MaskAreas op;

  void run(const Launch& launch) const {
    const TargetMasks masks{launch.in<int>(In::masks), launch.in<int>(In::starts).data, op.layout, op.size};
    const int64_t images = launch.input(In::starts).type.elements() - 1;
    int* areas = launch.out<int>().data;
    launch.for_each(launch.output().type.elements(), [=] YOKE_KERNEL(int64_t target) { areas[target] = 0; });

    const PixelGrid strips{op.size.height, static_cast<int>(ceil_div(op.size.width, strip_width))};
    launch.for_each(strips.row(launch.input(In::masks).type.shape[0], 0, 0), [=] YOKE_KERNEL(int64_t index) {
      const PixelGrid::Pixel strip = strips.locate(index);
      const auto plane = static_cast<int>(strip.image);
      if (masks.layout.is_separate && plane >= masks.starts[images]) return;
      const int first_target = masks.layout.is_separate ? plane : masks.starts[plane];
      const int* row = masks.row(plane, strip.y);
      const int end = std::min((strip.x + 1) * strip_width, masks.size.width);
      for (int x = strip.x * strip_width; x < end;) {
        const int begin = x;
        const int mark = masks.mark(row, x);
        while (x < end && masks.mark(row, x) == mark) ++x;
        if (mark > 0) atomic_add(areas[first_target + mark - 1], x - begin);
      }
    });
  }
};

const RegisterRealKernels<MaskAreasKernel> mask_areas_kernels;

}  // namespace
}  // namespace yoke
