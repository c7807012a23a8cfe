#include "engine/kernel.h"

#include "ops/layout/op.h"
#include "ops/rows.h"

namespace yoke {
namespace {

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
  YOKE_HD int64_t start(int64_t row) const {
    int64_t place = offset;
    for (int axis = outer_axes - 1; axis > 0; --axis) {
      place += row % sides[axis] * strides[axis];
      row /= sides[axis];
    }
    return place + row * strides[0];
  }
};

template <class S>
void copy_from_window(const Launch& launch, const WindowRows window) {
  const S* x = launch.in<S>(0).data;
  const Rows<S> y{launch.out<S>().data, window.length};
  launch.touching(Rows<const S>{x + window.offset, window.step == 1 ? window.stride_bits : 0})
      .template map_channels<S>(window.rows, window.length, [=] YOKE_KERNEL(int64_t row, auto lanes) {
        const S* from = x + window.start(row);
        lanes.store(y[row], window.step == 1 ? lanes.load(from)
                                             : lanes.gather([&](int i) { return from[i * window.step]; }));
      });
}

template <class S>
void copy_into_window(const Launch& launch, const WindowRows window) {
  fill_rows<S>(launch, launch.output().type, launch.out<S>(), 0);
  const Rows<const S> x{launch.in<S>(0).data, window.length};
  S* y = launch.out<S>().data;
  launch.touching(Rows<S>{y + window.offset, window.stride_bits})
      .template map_channels<S>(window.rows, window.length, [=] YOKE_KERNEL(int64_t row, auto lanes) {
        lanes.store(y + window.start(row), lanes.load(x[row]));
      });
}

template <class Operation, bool Scatters = false>
struct LayoutOp {
  template <class S>
  struct Kernel {
    Operation op;
    WindowRows window;

    Kernel(const Node& node, const Context& /*context*/)
        : op(node.op.as<Operation>()), window(op.window(node.input_types)) {}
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
                      LayoutOp<Crop>::Kernel, LayoutOp<GatherStrided>::Kernel, LayoutOp<Pad, true>::Kernel,
                      LayoutOp<ScatterStrided, true>::Kernel>
    layout_kernels;

}  // namespace
}  // namespace yoke
