#include "engine/kernel.h"

#include "ops/max_pool/windows.h"

namespace yoke {
namespace {

template <class S>
struct MaxPoolKernel {
  MaxPool op;
  bool accepts_slices = true;

  void run(const Launch& launch) const {
    const TensorType& type = launch.output().type;
    const PixelGrid from = pixels_of(launch.input(0).type);
    const PixelGrid to = pixels_of(type);
    const auto x = launch.in<S>(0);
    const auto y = launch.out<S>(0);
    const auto winners = launch.out<uint8_t>(1);
    const MaxPool pool = op;
    const auto locate = [=] YOKE_KERNEL(int64_t row) {
      const auto pixel = to.locate(row);
      return pooling::Reach{row, pixel, pooling::taps_inside(pool.down, pixel.y, from.height),
                            pooling::taps_inside(pool.across, pixel.x, from.width)};
    };
    launch.map_rows<S>(
        type.rows(), type.channels(), locate, [=] YOKE_KERNEL(const pooling::Reach& reach, auto lanes) {
          using V = typename decltype(lanes)::V;
          const auto [row, pixel, down, across] = reach;
          const int64_t corner = from.row(pixel.image, pixel.y * pool.down.stride - pool.down.padding,
                                          pixel.x * pool.across.stride - pool.across.padding);
          V best = lanes.load(x[corner + down.begin * from.width + across.begin]);
          V winner(down.begin * pool.across.size + across.begin);
          for (int i = down.begin; i < down.end; ++i) {
            V number(i * pool.across.size + across.begin);
            const S* tap = x[corner + i * from.width + across.begin];
            for (int j = across.begin; j < across.end; ++j, tap += x.pitch, number = number + V(1)) {
              const V value = lanes.load(tap);
              const auto wins = value > best;
              best = select(wins, value, best);
              winner = select(wins, number, winner);
            }
          }
          lanes.store(y[row], best);
          lanes.store(winners[row], winner);
        });
  }
};

/// Each input pixel gathers from the windows that it won, so no two threads write one place.
template <class S>
struct MaxPoolGradKernel {
  MaxPoolGrad op;
  bool accepts_slices = true;

  void run(const Launch& launch) const {
    const PixelGrid inputs = pixels_of(op.input);
    const PixelGrid windows = pixels_of(launch.input(0).type);
    const auto dy = launch.in<S>(0);
    const auto winners = launch.in<uint8_t>(1);
    const auto addend = launch.in<S>(2);
    const auto dx = launch.out<S>();
    const MaxPool pool = op.pool;
    const auto locate = [=] YOKE_KERNEL(int64_t row) {
      const auto pixel = inputs.locate(row);
      return pooling::Reach{row, pixel, pooling::windows_covering(pool.down, pixel.y, windows.height),
                            pooling::windows_covering(pool.across, pixel.x, windows.width)};
    };
    const TensorType& type = op.input;
    launch.map_rows<S>(
        type.rows(), type.channels(), locate, [=] YOKE_KERNEL(const pooling::Reach& reach, auto lanes) {
          using V = typename decltype(lanes)::V;
          const auto [row, pixel, down, across] = reach;
          V sum = addend.data != nullptr ? lanes.load(addend[row]) : V(0);
          for (int i = down.begin; i < down.end; ++i) {
            for (int j = across.begin; j < across.end; ++j) {
              const int tap = (pixel.y + pool.down.padding - i * pool.down.stride) * pool.across.size +
                              (pixel.x + pool.across.padding - j * pool.across.stride);
              const int64_t window = windows.row(pixel.image, i, j);
              sum = sum + select(lanes.load(winners[window]) == V(tap), lanes.load(dy[window]), V(0));
            }
          }
          lanes.store(dx[row], sum);
        });
  }
};

const RegisterKernels<MaxPoolKernel, MaxPoolGradKernel> max_pool_kernels;

}  // namespace
}  // namespace yoke
