#include "engine/kernel.h"

#include "ops/candidates/op.h"

namespace yoke {
namespace {

/// A stream compaction in three passes: rank the kept rows within each run of rows, take the prefix sum of
/// the runs' counts within each image, and copy.
template <class S>
struct KeepCandidatesKernel {
  static constexpr int64_t run_length = 64;
  KeepCandidates op;

  size_t workspace_bytes(const Node& node) const {
    const Shape& shape = node.input_types[0].shape;
    return shape[0] * (shape[1] + ceil_div(shape[1], run_length)) * sizeof(int);
  }

  void run(const Launch& launch) const {
    const Shape& shape = launch.input(0).type.shape;
    const int64_t rows = shape[1];
    const int64_t runs = ceil_div(rows, run_length);
    const auto from = launch.in<S>(0);
    const auto to = launch.out<S>(0);
    int* counts = launch.out<int>(1).data;
    int* ranks = launch.workspace<int>();
    int* run_starts = ranks + shape[0] * rows;
    const int column = op.column;
    const auto threshold = static_cast<Real<S>>(op.threshold);

    launch.for_each(
        shape[0] * runs,
        [=] YOKE_KERNEL(int64_t run) {
          const int64_t first = run / runs * rows + run % runs * run_length;
          int kept = 0;
          const int64_t image_end = (run / runs + 1) * rows;
          for (int64_t row = first; row < std::min(first + run_length, image_end); ++row) {
            const bool is_kept = static_cast<Real<S>>(from[row][column]) > threshold;
            ranks[row] = is_kept ? kept++ : -1;
          }
          run_starts[run] = kept;
        },
        64);
    launch.for_each(
        shape[0],
        [=] YOKE_KERNEL(int64_t image) {
          int total = 0;
          for (int64_t run = image * runs; run < (image + 1) * runs; ++run) {
            const int kept = run_starts[run];
            run_starts[run] = total;
            total += kept;
          }
          counts[image] = total;
        },
        64);
    launch.map_channels<S>(shape[0] * rows, shape[2], [=] YOKE_KERNEL(int64_t row, auto lanes) {
      if (ranks[row] < 0) return;
      const int64_t image = row / rows;
      const int64_t run = image * runs + row % rows / run_length;
      lanes.store(to[image * rows + run_starts[run] + ranks[row]], lanes.load(from[row]));
    });
  }
};

const RegisterKernels<KeepCandidatesKernel> candidates_kernels;

}  // namespace
}  // namespace yoke
