#include "ops/activation/cpu.h"

#include "engine/cpu/pack.h"
#include "ops/activation/functions.h"

namespace yoke {
namespace {

template <class T, class Function>
[[gnu::flatten]] void activate_pixels(const Function function, std::span<T* const> pixels, int64_t offset,
                                      int64_t count, const T* bias) {
  for_each_lanes<T>(count, [&](auto lanes) {
    const Pack<T> shift = lanes.load(bias);
    for (T* pixel : pixels) lanes.store(pixel + offset, function.value(lanes.load(pixel + offset) + shift));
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
