#include "engine/kernel.h"

#include "ops/image_row/op.h"

namespace yoke {
namespace {

template <class S>
struct ImageRowKernel {
  ImageRow op;

  void run(const Launch& launch) const {
    using T = Real<S>;
    const int64_t columns = launch.output().type.channels();
    const auto width = static_cast<T>(op.image_width);
    const auto height = static_cast<T>(op.image_height);
    const auto probabilities = launch.in<T>(0);
    const auto rows = launch.out<T>();
    launch.for_each(launch.output().type.elements(), [=] YOKE_KERNEL(int64_t i) {
      const int64_t image = i / columns;
      const int64_t column = i % columns;
      const T leading[ImageRow::leading_columns] = {width / 2, height / 2, width, height, 1};
      rows[image][column] = column < ImageRow::leading_columns
                                ? leading[column]
                                : probabilities[image][column - ImageRow::leading_columns];
    });
  }
};

const RegisterKernels<ImageRowKernel> image_row_kernels;

}  // namespace
}  // namespace yoke
