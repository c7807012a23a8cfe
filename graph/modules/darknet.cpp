// The sections of a .cfg file. `read_darknet_file` checks their keys, and gives them as these arguments.
// The convolution before a [yolo] belongs to the head, in tasks/detect/anchor_modules.cpp.

#include "graph/modules/blocks.h"
#include "graph/modules/dropout.h"
#include "ops/activation/op.h"
#include "ops/arithmetic/op.h"
#include "ops/concat/op.h"
#include "ops/layout/op.h"
#include "ops/max_pool/op.h"
#include "ops/reduce/op.h"
#include "ops/upsample/op.h"

namespace yoke {
namespace {

/// [filters, size, stride, padding, groups, dilation, activation, batch norm]
Value convolutional(const Layer& layer) {
  const Arguments& a = layer.arguments;
  const Scope filter = layer.scope / "Conv2d";
  const Activation activation = a.activation(6, {});
  if (!a.flag(7, false))
    return activate(filter.biased_convolution(layer.x(), a.integer(0), darknet_conv_settings(a)), activation);
  return (layer.scope / "BatchNorm2d")
      .batch_norm(filter.convolution(layer.x(), a.integer(0), darknet_conv_settings(a)), activation);
}

Value yolo(const Layer& layer) {
  return layer.x();
}

/// [groups, group]
Value route(const Layer& layer) {
  const int groups = layer.arguments.integer(0);
  Values parts;
  for (const Value& x : layer.inputs) {
    require(x.channels() % groups == 0, "{} channels cannot be divided into {} groups", x.channels(), groups);
    parts.push_back(
        slice(x, 3, x.channels() / groups * layer.arguments.integer(1, {}, 0), x.channels() / groups));
  }
  return parts.size() == 1 ? parts[0] : concat(parts);
}

/// [activation]. Channels that only one side has are not added to.
Value darknet_shortcut(const Layer& layer) {
  Value total = layer.inputs[0];
  for (size_t i = 1; i < layer.inputs.size(); ++i) {
    Value term = slice(layer.inputs[i], 3, 0, std::min(total.channels(), layer.inputs[i].channels()));
    if (const int64_t missing = total.channels() - term.channels(); missing > 0) {
      term = emit(Pad{Shape(4), {0, 0, 0, missing}}, {term});
    }
    total = emit(Add{}, {total, term});
  }
  return activate(total, layer.arguments.activation(0, {}));
}

/// [activation]
Value product(const Layer& layer) {
  return activate(layer.inputs.at(1) * layer.inputs[0], layer.arguments.activation(0, {}));
}

/// [size, stride]
Value pool(const Layer& layer) {
  const int size = layer.arguments.integer(0);
  PoolAxis axis{size, layer.arguments.integer(1), (size - 1) / 2};
  if (layer.scope.file().dialect->is_native_darknet) {
    axis.trailing = (size - 1) % 2;
  } else if (size == 2 && axis.stride == 1) {
    return max_pool(emit(Pad{Shape(4), {0, 1, 1, 0}}, {layer.x()}), axis);
  }
  return max_pool(layer.x(), axis);
}

Value global_average_pool(const Layer& layer) {
  return mean(layer.x(), {2, 1});
}

/// [factor]
Value darknet_upsample(const Layer& layer) {
  return emit(Upsample{layer.arguments.integer(0)}, {layer.x()});
}

/// [probability]
Value darknet_dropout(const Layer& layer) {
  return dropout(layer.scope, layer.x(), layer.arguments.number(0));
}

Module section(std::string_view name, Value (*build)(const Layer&)) {
  return {name, build, 8, Module::Kind::stacked, &darknet_dialect};
}

const RegisterModules darknet_modules{
    section("[avgpool]", global_average_pool),
    section("[convolutional]", convolutional),
    section("[dropout]", darknet_dropout),
    section("[maxpool]", pool),
    section("[route]", route),
    section("[sam]", product),
    section("[scale_channels]", product),
    section("[shortcut]", darknet_shortcut),
    section("[upsample]", darknet_upsample),
    section("[yolo]", yolo),
};

}  // namespace

ConvSettings darknet_conv_settings(const Arguments& a) {
  return {.kernel = a.integer(1),
          .stride = a.integer(2),
          .padding = a.integer(3, {}, 0),
          .groups = a.integer(4),
          .dilation = a.integer(5)};
}

}  // namespace yoke
