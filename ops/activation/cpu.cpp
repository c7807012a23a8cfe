#include "ops/activation/cpu.h"

#include "engine/cpu/pack.h"
#include "engine/portable.h"
#include "ops/activation/functions.h"

namespace yoke {
namespace {

template <class T, class Function>
[[gnu::flatten]] void activate_pixels(const Function function, std::span<T* const> pixels, int64_t offset,
                                      int64_t count, const T* bias) {
  for_each_lanes<T>(count, [&](auto lanes) {
    const Pack<T> shift = lanes.load(bias);
    size_t next = 0;
    // A part of a vector shares its span of memory with the next pixel's, and a load waits for any store to
    // that span. So several pixels are loaded before any is stored.
    constexpr size_t group = 8;
    for (; lanes.count < Pack<T>::width && next + group <= pixels.size(); next += group) {
      std::array<Pack<T>, group> values;
      YOKE_UNROLL
      for (size_t i = 0; i < group; ++i) values[i] = lanes.load(pixels[next + i] + offset);
      YOKE_UNROLL
      for (size_t i = 0; i < group; ++i)
        lanes.store(pixels[next + i] + offset, function.value(values[i] + shift));
    }
    for (T* pixel : pixels.subspan(next))
      lanes.store(pixel + offset, function.value(lanes.load(pixel + offset) + shift));
  });
}

}  // namespace

template <class T>
ActivatePixels<T> pixel_activation(const Activation& activation) {
  ActivatePixels<T> result;
  with_function(activation, [&](auto function) {
    result = [function](auto... arguments) { activate_pixels<T>(function, arguments...); };
  });
  return result;
}

template ActivatePixels<float> pixel_activation(const Activation&);
template ActivatePixels<double> pixel_activation(const Activation&);

}  // namespace yoke
