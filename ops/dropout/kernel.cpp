#include "engine/kernel.h"

#include "ops/dropout/op.h"

namespace yoke {
namespace {

/// MurmurHash3's finaliser, in which every bit of the result depends on every bit of `word`.
YOKE_HD inline uint32_t dropout_hash(uint32_t word) {
  word = (word ^ (word >> 16)) * 0x85EBCA6BU;
  word = (word ^ (word >> 13)) * 0xC2B2AE35U;
  return word ^ (word >> 16);
}

template <class S>
struct DropoutKernel {
  Dropout op;

  void run(const Launch& launch) const {
    using T = Real<S>;
    const TensorType& type = launch.output().type;
    const int64_t image_elements = type.elements() / type.shape[0];
    // A CPU thread takes a run of an image, so that its loop has no division and becomes SIMD code. On a GPU,
    // a block takes the run.
    constexpr int64_t run_length = 4096;
    const int64_t runs = ceil_div(image_elements, run_length);
    const auto threshold = static_cast<uint32_t>(op.probability * 0x1p32);
    const auto gain = static_cast<T>(1 / (1 - op.probability));
    const uint32_t layer = op.layer;
    const S* x = launch.in<S>(0).data;
    const T* keys = launch.in<T>(1).data;
    S* y = launch.out<S>().data;
    const auto body = [=] YOKE_KERNEL(int64_t index, const Team& team) {
      const int64_t image = index / runs;
      const int64_t first = index % runs * run_length;
      const int64_t start = image * image_elements + first;
      const uint32_t stream = dropout_hash(dropout_hash(static_cast<uint32_t>(keys[image])) + layer);
      const int64_t left = image_elements - first;
      team.for_each(static_cast<int>(left < run_length ? left : run_length), [&](int i) {
        const uint32_t bits = dropout_hash(dropout_hash(static_cast<uint32_t>(first) + i) ^ stream);
        y[start + i] = static_cast<S>(static_cast<T>(x[start + i]) * (bits < threshold ? T(0) : gain));
      });
    };
    launch.for_each_team(type.shape[0] * runs, body, 256);
  }
};

const RegisterKernels<DropoutKernel> dropout_kernels;

}  // namespace
}  // namespace yoke
