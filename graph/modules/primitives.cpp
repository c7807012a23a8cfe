// The small steps that a model file's own blocks are put together from: arithmetic, slices, reductions and
// activations. Dimensions are PyTorch's, so 1 is the channels.

#include <deque>

#include "graph/modules/blocks.h"
#include "ops/activation/op.h"
#include "ops/channel_groups/op.h"
#include "ops/elementwise/op.h"
#include "ops/layout/op.h"
#include "ops/reduce/op.h"

namespace yoke {
namespace {

void require_input_count(const Layer& layer, size_t count) {
  require(layer.inputs.size() == count, "it reads {} layers, but 'from' names {}", count,
          layer.inputs.size());
}

/// [] for several inputs, or [number] for one. Some forks give their `Add` a channel count, which must not be
/// taken for an operand.
template <class Operator>
Value combine_inputs(const Layer& layer) {
  Value result = layer.inputs[0];
  if (layer.inputs.size() == 1) return Operator()(result, layer.arguments.number(0));
  require(!layer.arguments.has(0), "with several inputs, it takes no argument");
  for (size_t i = 1; i < layer.inputs.size(); ++i) result = Operator()(result, layer.inputs[i]);
  return result;
}

/// [parts, index]: one part of torch.chunk.
Value chunk_layer(const Layer& layer) {
  const Value x = layer.x();
  const int parts = layer.arguments.integer(0);
  const int index = layer.arguments.integer(1, {}, 0);
  const int64_t size = (x.channels() + parts - 1) / parts;
  require(index * size < x.channels(), "{} channels in {} parts have no part {}; the first is 0",
          x.channels(), parts, index);
  return slice(x, 3, index * size, std::min(size, x.channels() - index * size));
}

/// [first, end]: the channels x[:, first:end].
Value slice_layer(const Layer& layer) {
  const auto channels = static_cast<int>(layer.x().channels());
  const int first = layer.arguments.integer(0, {}, 0);
  const int end = layer.arguments.integer(1, channels);
  require(first < end && end <= channels, "its input has {} channels, and so none from {} up to {}", channels,
          first, end);
  return slice(layer.x(), 3, first, end - first);
}

/// [groups]
Value shuffle_layer(const Layer& layer) {
  return channel_shuffle(layer.x(), layer.arguments.integer(0, 2));
}

int nhwc_axis(const Arguments& arguments, size_t index, std::optional<int> fallback = {}) {
  const int dimension = arguments.integer(index, fallback);
  require(dimension <= 3, "the dimension must be 1 for channels, 2 for rows or 3 for columns, not {}",
          dimension);
  return dimension == 1 ? 3 : dimension - 1;
}

using AxesReduction = Value (*)(Value, const std::vector<int>&);

/// [dimension, ...]
template <AxesReduction Reduction>
Value reducing_layer(const Layer& layer) {
  std::vector<int> axes{nhwc_axis(layer.arguments, 0)};
  for (size_t i = 1; i < layer.arguments.size(); ++i) axes.push_back(nhwc_axis(layer.arguments, i));
  return Reduction(layer.x(), axes);
}

/// [1], [[None, 1]] or [[1, None]]
template <AxesReduction Reduction>
Value adaptive_pool(const Layer& layer) {
  const std::string size = layer.arguments.word(0, "None");
  if (size == "[None, 1]" || size == "[1, None]") {
    declare(layer.scope, "a pool over one side");
    return Reduction(layer.x(), {size == "[None, 1]" ? 2 : 1});
  }
  require(size == "1" || size == "[1, 1]", "the output size must be 1, [None, 1] or [1, None], not {}", size);
  declare_attributes(layer.scope, {{"output_size", 1}});
  return Reduction(layer.x(), {2, 1});
}

/// [dimension]
Value softmax_layer(const Layer& layer) {
  return softmax(layer.x(), nhwc_axis(layer.arguments, 0, 1));
}

/// [starting value, shape]: a learnt factor for each channel, or one for all of them. Within a block the
/// parameter has the layer's own name, as an nn.Parameter does.
Value scale_layer(const Layer& layer) {
  const Value x = layer.x();
  const double start = layer.arguments.number(0, 1);
  const std::vector<int> sides = layer.arguments.integers(1, {static_cast<int>(x.channels())});
  const Shape shape(sides.begin(), sides.end());
  int64_t count = 1;
  for (const int64_t side : shape) {
    require(side == 1 || (side == x.channels() && count == 1),
            "the shape must hold one value, or one for each of the {} channels", x.channels());
    count *= side;
  }
  const Value factor = layer.scope.state(layer.depth > 0 ? "" : "weight", Role::gain, shape, {count},
                                         [start](Random&, int64_t) { return start; });
  return x * broadcast(factor, {x.channels()});
}

/// [channels, bias]
Value linear_layer(const Layer& layer) {
  const Value y = layer.scope.linear(layer.x(), layer.width(), layer.arguments.flag(1, true));
  // PyTorch's nn.Linear would work on the columns, so a .pt file cannot hold this layer.
  declare(layer.scope, "a linear layer over channels");
  return y;
}

/// [heads]
Value attend_layer(const Layer& layer) {
  require_input_count(layer, 3);
  return attend(layer.inputs[0], layer.inputs[1], layer.inputs[2], layer.arguments.integer(0, 1));
}

/// [[slope or alpha,] inplace]
Value activation_layer(const Layer& layer, std::string_view name) {
  const Arguments& a = layer.arguments;
  const bool has_number = a.has(0) && parse_argument_number(a.word(0, ""));
  a.flag(has_number ? 1 : 0, false);
  const Activation activation = make_activation(name, has_number ? std::optional(a.number(0)) : std::nullopt);
  // A .pt file holds every activation as the child `act`, which a sequence then runs.
  declare(layer.scope, "nn.Sequential");
  return activate(layer.x(), layer.scope.activation(activation));
}

struct RegisterActivationLayers {
  RegisterActivationLayers() {
    add("ReLU");
    for (const Activation& activation : all_activations()) {
      if (activation != activations::identity) add(activation.name);
    }
  }

  void add(std::string_view name) {
    const auto build = [name](const Layer& layer) { return activation_layer(layer, name); };
    const RegisterModules one{{names.emplace_back(fmt::format("nn.{}", name)), build, 2}};
  }

  std::deque<std::string> names;
};

const RegisterActivationLayers activation_layers;

const RegisterModules primitive_modules{
    {"Add", combine_inputs<std::plus<>>, 1},
    {"Attend", attend_layer, 1},
    {"ChannelShuffle", shuffle_layer, 1},
    {"Chunk", chunk_layer, 2},
    {"Divide", combine_inputs<std::divides<>>, 1},
    {"Max", reducing_layer<max>, 3},
    {"Mean", reducing_layer<mean>, 3},
    {"Multiply", combine_inputs<std::multiplies<>>, 1},
    {"Scale", scale_layer, 2},
    {"Slice", slice_layer, 2},
    {"Softmax", softmax_layer, 1},
    {"Subtract", combine_inputs<std::minus<>>, 1},
    {"Sum", reducing_layer<sum>, 3},
    {"nn.AdaptiveAvgPool2d", adaptive_pool<mean>, 1},
    {"nn.AdaptiveMaxPool2d", adaptive_pool<max>, 1},
    {"nn.Linear", linear_layer, 2},
};

}  // namespace
}  // namespace yoke
