#include "engine/kernel.h"

#include "ops/avg_pool/op.h"
#include "ops/max_pool/windows.h"

namespace yoke {
namespace {

/// A pixel of the result, and the part of its window that lies inside the input.
template <class S>
struct AveragedWindow {
  int64_t row, first;
  int rows, columns;
  Real<S> weight;
};

template <class S>
struct AvgPoolKernel {
  AvgPool op;
  bool accepts_slices = true;

  void run(const Launch& launch) const {
    const TensorType& type = launch.output().type;
    const PixelGrid from = pixels_of(launch.input(0).type);
    const PixelGrid to = pixels_of(type);
    const auto x = launch.in<S>(0);
    const auto y = launch.out<S>();
    const PoolAxis vertical = op.down;
    const PoolAxis horizontal = op.across;
    const int fixed_count = op.counts_padding ? vertical.size * horizontal.size : 0;
    const auto locate = [=] YOKE_KERNEL(int64_t row) {
      const auto pixel = to.locate(row);
      const pooling::Range down = pooling::taps_inside(vertical, pixel.y, from.height);
      const pooling::Range across = pooling::taps_inside(horizontal, pixel.x, from.width);
      const int rows = down.size();
      const int columns = across.size();
      return AveragedWindow<S>{
          row,
          from.row(pixel.image, pixel.y * vertical.stride - vertical.padding + down.begin,
                   pixel.x * horizontal.stride - horizontal.padding + across.begin),
          rows, columns, 1 / static_cast<Real<S>>(fixed_count > 0 ? fixed_count : rows * columns)};
    };
    launch.map_rows<S>(type.rows(), type.channels(), locate,
                       [=] YOKE_KERNEL(const AveragedWindow<S>& window, auto lanes) {
                         using V = typename decltype(lanes)::V;
                         V sum(0);
                         for (int i = 0; i < window.rows; ++i) {
                           const S* tap = x[window.first + int64_t{i} * from.width];
                           for (int j = 0; j < window.columns; ++j, tap += x.pitch)
                             sum = sum + lanes.load(tap);
                         }
                         lanes.store(y[window.row], sum * V(window.weight));
                       });
  }
};

/// Each input pixel gathers from the windows that cover it, so no two threads write one place.
template <class S>
struct AvgPoolGradKernel {
  AvgPoolGrad op;
  bool accepts_slices = true;

  void run(const Launch& launch) const {
    const PixelGrid inputs = pixels_of(op.input);
    const PixelGrid windows = pixels_of(launch.input(0).type);
    const auto dy = launch.in<S>(0);
    const auto addend = launch.in<S>(1);
    const auto dx = launch.out<S>();
    const PoolAxis vertical = op.pool.down;
    const PoolAxis horizontal = op.pool.across;
    // Zero if the windows at the border have fewer taps than the others.
    const Real<S> even_weight =
        op.pool.counts_padding ? 1 / static_cast<Real<S>>(vertical.size * horizontal.size) : 0;
    const auto locate = [=] YOKE_KERNEL(int64_t row) {
      const auto pixel = inputs.locate(row);
      return pooling::Reach{row, pixel, pooling::windows_covering(vertical, pixel.y, windows.height),
                            pooling::windows_covering(horizontal, pixel.x, windows.width)};
    };
    launch.map_rows<S>(
        op.input.rows(), op.input.channels(), locate,
        [=] YOKE_KERNEL(const pooling::Reach& reach, auto lanes) {
          using V = typename decltype(lanes)::V;
          const auto [row, pixel, down, across] = reach;
          V sum = addend.data != nullptr ? lanes.load(addend[row]) : V(0);
          for (int i = down.begin; i < down.end; ++i) {
            const S* slope = dy[windows.row(pixel.image, i, across.begin)];
            for (int j = across.begin; j < across.end; ++j, slope += dy.pitch) {
              const Real<S> weight =
                  even_weight > 0
                      ? even_weight
                      : 1 / static_cast<Real<S>>(pooling::taps_inside(vertical, i, inputs.height).size() *
                                                 pooling::taps_inside(horizontal, j, inputs.width).size());
              sum = sum + lanes.load(slope) * V(weight);
            }
          }
          lanes.store(dx[row], sum);
        });
  }
};

const RegisterKernels<AvgPoolKernel, AvgPoolGradKernel> avg_pool_kernels;

}  // namespace
}  // namespace yoke
