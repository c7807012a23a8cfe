#include "engine/kernel.h"

#include "ops/windows/op.h"

namespace yoke {
namespace {

/// Pairs each row of a map's windows with the row of the map that it holds.
struct WindowedRows {
  struct Place {
    /// `map` is negative in the padding.
    int64_t window, map;
  };
  Windows windows;
  PixelGrid map, grid;

  WindowedRows(const Windows& layout, const TensorType& type)
      : windows(layout), map(pixels_of(type)), grid(layout.grid(type)) {}

  YOKE_HD Place operator()(int64_t row) const {
    const int size = windows.size;
    const auto token = static_cast<int>(row % windows.tokens());
    const PixelGrid::Pixel window = grid.locate(row / windows.tokens());
    const auto unroll = [&](int position, int count) {
      position += windows.shift;
      return position < count * size ? position : position - count * size;
    };
    const int y = unroll(window.y * size + token / size, grid.height);
    const int x = unroll(window.x * size + token % size, grid.width);
    return {row, y < map.height && x < map.width ? map.row(window.image, y, x) : -1};
  }
};

template <class S>
struct SplitWindowsKernel {
  SplitWindows op;
  bool accepts_slices = true;

  void run(const Launch& launch) const {
    const TensorType& type = launch.output().type;
    const auto x = launch.in<S>(0);
    const auto y = launch.out<S>();
    launch.map_rows<S>(type.rows(), type.channels(), WindowedRows(op.windows, launch.input(0).type),
                       [=] YOKE_KERNEL(const WindowedRows::Place& row, auto lanes) {
                         using V = typename decltype(lanes)::V;
                         lanes.store(y[row.window], row.map < 0 ? V(0) : lanes.load(x[row.map]));
                       });
  }
};

template <class S>
struct MergeWindowsKernel {
  MergeWindows op;
  bool accepts_slices = true;

  void run(const Launch& launch) const {
    const TensorType& type = launch.input(0).type;
    const auto x = launch.in<S>(0);
    const auto y = launch.out<S>();
    launch.map_rows<S>(type.rows(), type.channels(), WindowedRows(op.windows, launch.output().type),
                       [=] YOKE_KERNEL(const WindowedRows::Place& row, auto lanes) {
                         if (row.map >= 0) lanes.store(y[row.map], lanes.load(x[row.window]));
                       });
  }
};

struct WindowAndKind {
  int64_t window, kind;
};

/// First writes out what is added to each kind of window, so that the pass over the scores is a plain sum.
template <class S>
struct AddWindowBiasKernel {
  using T = Real<S>;
  AddWindowBias op;

  size_t workspace_bytes(const Node& node) const {
    const TensorType& scores = node.input_types[0];
    return Windows::kinds * scores.elements() / scores.shape[0] * sizeof(T);
  }
  void run(const Launch& launch) const {
    const TensorType& type = launch.output().type;
    const int64_t heads = type.shape[1];
    const int64_t per_window = type.elements() / type.shape[0];
    const Windows windows = op.windows;
    const PixelGrid grid = windows.grid(launch.input(2).type);
    const double gain = op.gain;
    const auto table = launch.in<T>(1);
    const Rows<T> biases{launch.workspace<T>(), per_window};
    const int64_t pairs = per_window / heads;
    launch.for_each(pairs, [=] YOKE_KERNEL(int64_t pair) {
      const int key = static_cast<int>(pair) / windows.tokens();
      const int query = static_cast<int>(pair) % windows.tokens();
      const T* by_head = table[windows.offset(key, query)];
      for (int kind = 0; kind < Windows::kinds; ++kind) {
        const T mask = windows.separates(kind, key, query) ? T(Windows::penalty) : T(0);
        for (int64_t head = 0; head < heads; ++head)
          biases[kind][head * pairs + pair] = (by_head[head] + mask) * static_cast<T>(gain);
      }
    });
    const Rows<const S> x{launch.in<S>(0).data, per_window};
    const Rows<S> y{launch.out<S>().data, per_window};
    launch.map_rows<S>(
        type.shape[0], per_window,
        [=] YOKE_KERNEL(int64_t window) {
          const PixelGrid::Pixel at = grid.locate(window);
          return WindowAndKind{window, (at.y + 1 == grid.height ? 2 : 0) + (at.x + 1 == grid.width ? 1 : 0)};
        },
        [=] YOKE_KERNEL(const WindowAndKind& at, auto lanes) {
          lanes.store(y[at.window], lanes.load(x[at.window]) + lanes.load(biases[at.kind]));
        });
  }
};

/// Sums over the windows, and then over the pairs of pixels that share an entry of the table.
template <class S>
struct WindowBiasGradKernel {
  using T = Real<S>;
  WindowBiasGrad op;

  static size_t sums_bytes(const TensorType& dy) {
    return round_up(Launch::sum_workspace_bytes<S, 1>(dy.shape[0], dy.elements() / dy.shape[0]),
                    memory_alignment);
  }
  size_t workspace_bytes(const Node& node) const {
    const TensorType& dy = node.input_types[0];
    return sums_bytes(dy) + dy.elements() / dy.shape[0] * sizeof(T);
  }
  void run(const Launch& launch) const {
    const TensorType& type = launch.input(0).type;
    const int64_t heads = type.shape[1];
    const Rows<const S> dy{launch.in<S>(0).data, type.elements() / type.shape[0]};
    T* by_pair = launch.workspace<T>(sums_bytes(type));
    launch.sum_channels<S, 1>(
        type.shape[0], dy.pitch, NoConstants{},
        [=] YOKE_KERNEL(int64_t row, auto lanes, int /*prepared*/, auto& sums) {
          sums[0] = sums[0] + lanes.load(dy[row]);
        },
        [=] YOKE_KERNEL(int64_t pair, const auto& totals) { by_pair[pair] = static_cast<T>(totals[0]); });
    const Windows windows = op.bias.windows;
    const double gain = op.bias.gain;
    T* dtable = launch.out<T>().data;
    const auto sum_entry = [=] YOKE_KERNEL(int64_t entry) {
      const int size = windows.size;
      const auto offset = static_cast<int>(entry / heads);
      const int down = offset / (2 * size - 1) - (size - 1);
      const int across = offset % (2 * size - 1) - (size - 1);
      const T* of_head = by_pair + entry % heads * windows.tokens() * windows.tokens();
      T total = 0;
      for (int y = down < 0 ? -down : 0; y < size && y + down < size; ++y) {
        for (int x = across < 0 ? -across : 0; x < size && x + across < size; ++x)
          total += of_head[(y * size + x) * windows.tokens() + (y + down) * size + x + across];
      }
      dtable[entry] = total * static_cast<T>(gain);
    };
    launch.for_each(launch.output().type.elements(), sum_entry, 256);
  }
};

const RegisterKernels<SplitWindowsKernel, MergeWindowsKernel, AddWindowBiasKernel, WindowBiasGradKernel>
    window_kernels;

}  // namespace
}  // namespace yoke
