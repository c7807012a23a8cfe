// The modules that YOLOv10 adds to YOLOv8's (arXiv:2405.14458).

#include "graph/modules/ultralytics.h"
#include "ops/activation/op.h"
#include "ops/arithmetic/op.h"

namespace yoke {
namespace {

/// [channels, kernel, stride]: changes the channels first, and then the size with a depthwise convolution.
Value decoupled_down(const Layer& layer) {
  const Arguments& a = layer.arguments;
  return depthwise_conv(layer.scope / "cv2", (layer.scope / "cv1").conv(layer.x(), layer.width()),
                        layer.width(),
                        {.kernel = a.side(1), .stride = a.side(2), .activation = activations::identity});
}

/// A 7x7 and a 3x3 depthwise branch, which folding merges into one.
Value large_kernel_depthwise(const Scope& scope, Value x) {
  declare(scope, "RepVGGDW", {{"dim", x.channels()}});
  const auto branch = [&](const char* name, int kernel) {
    return depthwise_conv(scope / name, x, x.channels(),
                          {.kernel = kernel, .activation = activations::identity});
  };
  const Value large = branch("conv", 7);
  return activate(large + branch("conv1", 3), scope.activation(activations::silu));
}

/// The compact inverted block: depthwise convolutions mix the pixels, and 1x1 convolutions the channels.
Value compact_inverted_block(const Scope& scope, Value x, bool shortcut, bool has_large_kernel) {
  declare(scope, "CIB");
  const Scope steps = scope / "cv1";
  const auto mix_pixels = [&](int step, Value y) {
    return depthwise_conv(steps / step, y, y.channels(), {.kernel = 3});
  };
  Value y = (steps / 1).conv(mix_pixels(0, x), 2 * x.channels());
  y = has_large_kernel ? large_kernel_depthwise(steps / 2, y) : mix_pixels(2, y);
  return with_shortcut(scope, x, mix_pixels(4, (steps / 3).conv(y, x.channels())), shortcut);
}

/// [channels, shortcut, large kernel, unused, expansion]
Value c2f_compact(const Layer& layer) {
  const Arguments& a = layer.arguments;
  return keep_every_block(layer, a.number(4, 0.5), [&](const Scope& scope, Value x) {
    return compact_inverted_block(scope, x, a.flag(1, false), a.flag(2, false));
  });
}

/// [channels, expansion]
Value partial_self_attention(const Layer& layer) {
  return on_second_half(layer, attention_then_mlp);
}

const RegisterModules yolov10_modules{
    {"C2fCIB", c2f_compact, 5, Module::Kind::repeats_inside},
    {"PSA", partial_self_attention, 2},
    {"SCDown", decoupled_down, 3},
};

}  // namespace
}  // namespace yoke
