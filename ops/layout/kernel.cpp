#include "engine/kernel.h"

#include "ops/layout/op.h"
#include "ops/rows.h"

namespace yoke {
namespace {

/// The same elements on as few axes as possible, since each axis costs a division for every row. Rows stay
/// short enough to be shared among a CPU's threads.
Window with_axes_merged(const Window& window) {
  constexpr int64_t longest_row = 1024;
  Window merged{{}, {}, window.offset};
  for (size_t axis = window.shape.size(); axis-- > 0;) {
    const int64_t side = window.shape[axis];
    if (side == 1) continue;
    const bool continues =
        !merged.shape.empty() && window.strides[axis] == merged.strides[0] * merged.shape[0];
    if (continues && (merged.shape.size() > 1 || merged.shape[0] * side <= longest_row)) {
      merged.shape[0] *= side;
    } else if (merged.shape.empty() && axis + 1 < window.shape.size() && window.strides[axis] != 1) {
      // A scatter needs rows whose step is 1.
      merged = {{side, 1}, {window.strides[axis], 1}, window.offset};
    } else {
      merged.shape.insert(merged.shape.begin(), side);
      merged.strides.insert(merged.strides.begin(), window.strides[axis]);
    }
  }
  return merged.shape.empty() ? window : merged;
}

/// A window as rows of its last axis.
struct WindowRows {
  int outer_axes;
  std::array<int64_t, Window::max_rank> sides{}, strides{};
  int64_t rows, length, step, offset;
  /// The bitwise OR of the strides, which tells how well the rows are aligned.
  int64_t stride_bits = 0;

  explicit WindowRows(const Window& window)
      : outer_axes(static_cast<int>(window.shape.size()) - 1),
        rows(elements_of(window.shape) / window.shape.back()),
        length(window.shape.back()),
        step(window.strides.back()),
        offset(window.offset) {
    for (int axis = 0; axis < outer_axes; ++axis) {
      sides[axis] = window.shape[axis];
      strides[axis] = window.strides[axis];
      stride_bits |= strides[axis];
    }
  }

  struct Place {
    /// The row, and where it starts in the other tensor.
    int64_t row, start;
  };
  YOKE_HD Place operator()(int64_t row) const {
    int64_t start = offset;
    int64_t rest = row;
    for (int axis = outer_axes - 1; axis > 0; --axis) {
      start += rest % sides[axis] * strides[axis];
      rest /= sides[axis];
    }
    return {row, start + rest * strides[0]};
  }
};

template <class S>
void copy_from_window(const Launch& launch, const WindowRows window) {
  const S* x = launch.in<S>(0).data;
  const Rows<S> y{launch.out<S>().data, window.length};
  const int64_t step = window.step;
  launch.touching(Rows<const S>{x + window.offset, step == 1 ? window.stride_bits : 0})
      .template map_rows<S>(
          window.rows, window.length, window, [=] YOKE_KERNEL(const WindowRows::Place& at, auto lanes) {
            const S* from = x + at.start;
            lanes.store(y[at.row],
                        step == 1 ? lanes.load(from) : lanes.gather([&](int i) { return from[i * step]; }));
          });
}

template <class S>
void copy_into_window(const Launch& launch, const WindowRows window) {
  fill_rows<S>(launch, launch.output().type, launch.out<S>(), 0);
  const Rows<const S> x{launch.in<S>(0).data, window.length};
  S* y = launch.out<S>().data;
  launch.touching(Rows<S>{y + window.offset, window.stride_bits})
      .template map_rows<S>(window.rows, window.length, window,
                            [=] YOKE_KERNEL(const WindowRows::Place& at, auto lanes) {
                              lanes.store(y + at.start, lanes.load(x[at.row]));
                            });
}

template <class Operation, bool Scatters = false>
struct LayoutOp {
  template <class S>
  struct Kernel {
    Operation op;
    WindowRows window;

    Kernel(const Node& node, const Context& /*context*/)
        : op(node.op.as<Operation>()), window(with_axes_merged(op.window(node.input_types))) {}
    void run(const Launch& launch) const {
      if constexpr (Scatters) {
        copy_into_window<S>(launch, window);
      } else {
        copy_from_window<S>(launch, window);
      }
    }
  };
};

const RegisterKernels<LayoutOp<Reshape>::Kernel, LayoutOp<Transpose>::Kernel, LayoutOp<Broadcast>::Kernel,
                      LayoutOp<Crop>::Kernel, LayoutOp<CropLike>::Kernel, LayoutOp<Repeat>::Kernel,
                      LayoutOp<GatherStrided>::Kernel, LayoutOp<Pad, true>::Kernel,
                      LayoutOp<ScatterStrided, true>::Kernel>
    layout_kernels;

}  // namespace
}  // namespace yoke
