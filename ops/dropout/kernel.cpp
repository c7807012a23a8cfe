#include "engine/kernel.h"

#include <numeric>

#include "ops/dropout/op.h"

namespace yoke {
namespace {

/// MurmurHash3's finaliser, in which every bit of the result depends on every bit of `word`.
YOKE_HD inline uint32_t dropout_hash(uint32_t word) {
  word = (word ^ (word >> 16)) * 0x85EBCA6BU;
  word = (word ^ (word >> 13)) * 0xC2B2AE35U;
  return word ^ (word >> 16);
}

struct DropoutRow {
  int64_t row;
  /// The position of the row's first element in its image, and the image's random stream.
  uint32_t first, stream;
};

template <class S>
struct DropoutKernel {
  Dropout op;

  void run(const Launch& launch) const {
    using T = Real<S>;
    const TensorType& type = launch.output().type;
    const int64_t image_elements = type.elements() / type.shape[0];
    // The tensors are packed, so rows can have any length that divides an image. Long ones are quicker.
    const int64_t length = std::gcd(image_elements, 1024);
    const int64_t rows_per_image = image_elements / length;
    const auto threshold = static_cast<uint32_t>(op.probability * 0x1p32);
    const auto gain = static_cast<T>(1 / (1 - op.probability));
    const uint32_t layer = op.layer;
    const Rows<const S> x{launch.in<S>(0).data, length};
    const T* keys = launch.in<T>(1).data;
    const Rows<S> y{launch.out<S>().data, length};
    const auto locate = [=] YOKE_KERNEL(int64_t row) {
      return DropoutRow{
          row, static_cast<uint32_t>(row % rows_per_image * length),
          dropout_hash(dropout_hash(static_cast<uint32_t>(keys[row / rows_per_image])) + layer)};
    };
    launch.map_rows<S>(
        type.shape[0] * rows_per_image, length, locate, [=] YOKE_KERNEL(const DropoutRow& at, auto lanes) {
          const auto gains = lanes.gather([&](int i) {
            return dropout_hash(dropout_hash(at.first + i) ^ at.stream) < threshold ? T(0) : gain;
          });
          lanes.store(y[at.row], lanes.load(x[at.row]) * gains);
        });
  }
};

const RegisterKernels<DropoutKernel> dropout_kernels;

}  // namespace
}  // namespace yoke
