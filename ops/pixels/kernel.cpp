#include "engine/kernel.h"

#include "ops/pixels/op.h"

namespace yoke {
namespace {

template <class S>
struct ScalePixelsKernel {
  ScalePixels op;

  static void make_grey(const Launch& launch) {
    const auto rgb = launch.in<uint8_t>(0);
    S* grey = launch.out<S>().data;
    launch.for_each(launch.output().type.rows(), [=] YOKE_KERNEL(int64_t i) {
      const int thousandths = 299 * rgb[i][0] + 587 * rgb[i][1] + 114 * rgb[i][2];
      grey[i] = static_cast<S>(static_cast<Real<S>>(thousandths) / 255000);
    });
  }
  static void scale_deep(const Launch& launch) {
    const uint16_t* levels = launch.in<uint16_t>(0).data;
    S* scaled = launch.out<S>().data;
    launch.for_each(launch.output().type.elements(), [=] YOKE_KERNEL(int64_t i) {
      scaled[i] = static_cast<S>(static_cast<Real<S>>(levels[i]) / 65535);
    });
  }
  void run(const Launch& launch) const {
    if (op.to_grey) return make_grey(launch);
    if (launch.input(0).type.dtype == DType::i16) return scale_deep(launch);
    const Shape& shape = launch.output().type.shape;
    const int64_t line = shape[2] * shape[3];
    const Rows<const uint8_t> bytes{launch.in<uint8_t>(0).data, line};
    const Rows<S> scaled{launch.out<S>().data, line};
    launch.map_channels<S>(shape[0] * shape[1], line, [=] YOKE_KERNEL(int64_t row, auto lanes) {
      lanes.store(scaled[row], lanes.load(bytes[row]) / typename decltype(lanes)::V(255));
    });
  }
};

template <class S>
struct PadChannelsKernel {
  PadChannels op;
  bool accepts_slices = true;

  void run(const Launch& launch) const {
    const TensorType& type = launch.input(0).type;
    const int64_t filled = type.channels();
    const auto x = launch.in<S>(0);
    const auto y = launch.out<S>();
    launch.map_channels<S>(type.rows(), op.channels, [=] YOKE_KERNEL(int64_t row, auto lanes) {
      lanes.store(y[row],
                  lanes.gather([&](int channel) { return channel < filled ? x[row][channel] : S{}; }));
    });
  }
};

template <class S>
struct SpaceToDepthKernel {
  SpaceToDepth op;
  bool accepts_slices = true;

  void run(const Launch& launch) const {
    const TensorType& deep = (op.unfold ? launch.input(0) : launch.output()).type;
    const int64_t width = deep.shape[2];
    const int64_t quarter = deep.channels() / 4;
    const SpaceToDepth order = op;
    const auto x = launch.in<S>(0);
    const auto y = launch.out<S>();
    launch.map_channels<S>(deep.rows(), quarter, [=] YOKE_KERNEL(int64_t row, auto lanes) {
      const int64_t top_left = 2 * row + row / width * 2 * width;
      YOKE_UNROLL
      for (int corner = 0; corner < 4; ++corner) {
        const int down = order.by_rows ? corner / 2 : corner % 2;
        const int across = order.by_rows ? corner % 2 : corner / 2;
        const int64_t pixel = top_left + down * 2 * width + across;
        if (order.unfold) {
          lanes.store(y[pixel], lanes.load(x[row] + corner * quarter));
        } else {
          lanes.store(y[row] + corner * quarter, lanes.load(x[pixel]));
        }
      }
    });
  }
};

const RegisterKernels<ScalePixelsKernel, PadChannelsKernel, SpaceToDepthKernel> pixels_kernels;

}  // namespace
}  // namespace yoke
