#include "ops/anchor_decode/op.h"
#include "ops/detection/decoding.h"

namespace yoke {
namespace {

template <class S>
struct DecodeAnchorsKernel {
  DecodeAnchors op;

  void run(const Launch& launch) const {
    using T = Real<S>;
    const AnchorGrid grid = op.grid;
    const auto heads = input_heads<S>(launch, grid);
    const T* anchors = launch.in<T>(0).data;
    const auto predictions = launch.out<T>();
    write_probabilities<S>(launch, heads, grid.logits(), predictions);
    launch.for_each(grid.cells(), [=] YOKE_KERNEL(int64_t index) {
      const auto cell = grid.locate(static_cast<int>(index));
      T* row = predictions[grid.prediction_row(cell)];
      const Box<T> box =
          decode_box(read_box(heads[cell]), anchors + int64_t{2} * (cell.level * grid.anchors + cell.anchor),
                     grid.levels[cell.level].coding);
      const auto stride = static_cast<T>(grid.levels[cell.level].stride);
      row[0] = (box.x + static_cast<T>(cell.x)) * stride;
      row[1] = (box.y + static_cast<T>(cell.y)) * stride;
      row[2] = box.width * stride;
      row[3] = box.height * stride;
    });
  }
};

const RegisterKernels<DecodeAnchorsKernel> anchor_decode_kernels;

}  // namespace
}  // namespace yoke
