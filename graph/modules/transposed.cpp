// Modules that enlarge a map with a transposed convolution.

#include <numeric>

#include "graph/modules/blocks.h"
#include "graph/modules/conv_arguments.h"
#include "ops/activation/op.h"
#include "ops/arithmetic/op.h"
#include "ops/depthwise/op.h"

namespace yoke {
namespace {

/// nn.ConvTranspose2d.
Value transposed_convolution(const Scope& scope, Value x, int64_t channels, const ConvSettings& settings,
                             int output_padding, bool has_bias) {
  x.graph->set_label(scope.path());
  require(x.channels() % settings.groups == 0 && channels % settings.groups == 0,
          "{} input and {} output channels cannot be divided into {} groups", x.channels(), channels,
          settings.groups);
  const int64_t outputs = channels / settings.groups;
  const int64_t rows = settings.kernel;
  const int64_t columns = settings.kernel_width.value_or(settings.kernel);
  const Shape shape{x.channels(), outputs, rows, columns};
  const Scope::Initial initial = uniform_by_fan_in(outputs * rows * columns);
  const Value filter =
      scope.state("weight", Role::weight, shape, {x.channels(), rows, columns, outputs}, initial);
  declare_filter(scope, shape, settings);
  declare(scope, "nn.ConvTranspose2d",
          {{"in_channels", x.channels()},
           {"out_channels", channels},
           {"transposed", true},
           {"output_padding", Shape(2, output_padding)}});
  const int padding = settings.padding.value_or(0);
  const Value y = convolve_transposed(
      x, filter,
      {settings.stride, padding, settings.dilation, settings.groups, settings.side_padding.value_or(padding)},
      output_padding);
  return scope.named(has_bias ? y + scope.per_channel("bias", Role::bias, y, {channels}, initial) : y);
}

/// [channels, kernel, stride, padding, output padding, groups, bias, dilation]
Value plain_transposed(const Layer& layer) {
  const Arguments& a = layer.arguments;
  ConvSettings settings = read_window(a, {}, 1);
  settings.groups = a.integer(5, 1);
  // A depthwise layer's groups are its channels, which some files write before scaling.
  if (settings.groups == a.integer(0) && layer.width() == layer.x().channels())
    settings.groups = static_cast<int>(layer.width());
  settings.dilation = a.side(7, 1);
  return transposed_convolution(layer.scope, layer.x(), layer.width(), settings, a.side(4, 0, 0),
                                a.flag(6, true));
}

/// [channels, kernel, stride, padding, output padding]
Value depthwise_transposed(const Layer& layer) {
  ConvSettings settings = read_window(layer.arguments, 1, 1);
  settings.groups = static_cast<int>(std::gcd(layer.x().channels(), layer.width()));
  const Value y = transposed_convolution(layer.scope, layer.x(), layer.width(), settings,
                                         layer.arguments.side(4, 0, 0), true);
  declare(layer.scope, "DWConvTranspose2d");
  return y;
}

/// [channels, kernel, stride, padding, batch norm, activation]
Value transposed_conv_module(const Layer& layer) {
  const Scope& scope = layer.scope;
  const Arguments& a = layer.arguments;
  const bool has_norm = a.flag(4, true);
  const Value y = transposed_convolution(scope / "conv_transpose", layer.x(), layer.width(),
                                         read_window(a, 2, 2), 0, !has_norm);
  // This module's default does not follow the file's `activation`.
  const Activation activation = scope.activation(a.activation(5, activations::silu));
  if (has_norm) return (scope / "bn").batch_norm(y, activation);
  declare(scope / "bn", "nn.Identity");
  return activate(y, activation);
}

const RegisterModules transposed_modules{{"ConvTranspose", transposed_conv_module, 6},
                                         {"DWConvTranspose2d", depthwise_transposed, 5},
                                         {"nn.ConvTranspose2d", plain_transposed, 8}};

}  // namespace
}  // namespace yoke
