// BiFPN's fast normalised fusion, in which each input has one learnt weight (arXiv:1911.09070).

#include "graph/modules.h"
#include "graph/modules/norms.h"
#include "ops/activation/op.h"
#include "ops/arithmetic/op.h"
#include "ops/concat/op.h"
#include "ops/layout/op.h"
#include "ops/reduce/op.h"

namespace yoke {
namespace {

/// Each input times its share of the weights.
Values weighed_inputs(const Layer& layer) {
  const int64_t count = std::ssize(layer.inputs);
  require(count >= 2, "it fuses two or more layers, but 'from' names only one");
  const Shape& first = layer.inputs[0].type().shape;
  for (const Value& input : layer.inputs) {
    const Shape& other = input.type().shape;
    require(other[1] == first[1] && other[2] == first[2],
            "its inputs differ in size: a {}-pixel image gives maps of {}x{} and {}x{}; resize one first",
            layer.scope.forward().image_height, first[1], first[2], other[1], other[2]);
  }
  const Value weights =
      activate(layer.scope.state("w", Role::gain, {count}, {count}, always(1)), activations::relu);
  const Value shares = weights / emit(Repeat{count}, {sum(weights, {0}) + 1e-4});
  Values weighed;
  for (int64_t i = 0; i < count; ++i) {
    const Value input = layer.inputs[i];
    weighed.push_back(input * emit(Repeat{input.channels()}, {slice(shares, 0, i, 1)}));
  }
  return weighed;
}

Value weighted_sum(const Layer& layer) {
  const Values terms = weighed_inputs(layer);
  Value total = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    require(
        terms[i].channels() == total.channels(),
        "it adds its inputs, but they have {} and {} channels; give them the same width with a Conv, or join "
        "them with BiFPN_Concat",
        total.channels(), terms[i].channels());
    total = total + terms[i];
  }
  return total;
}

/// Files give the channels once or twice, and either before or after scaling.
void require_fused_channels(const Layer& layer) {
  const int64_t channels = layer.inputs[0].channels();
  for (size_t i = 0; i < layer.arguments.size(); ++i) {
    const int given = layer.arguments.integer(i);
    require(given == channels || layer.scaled(given) == channels,
            "it keeps its inputs' {} channels, so argument {} cannot be {}", channels, i + 1, given);
  }
}

/// [] for the sum alone; or [channels, channels], with SiLU and a 1x1 convolution after it.
Value bifpn_add(const Layer& layer) {
  const Value total = weighted_sum(layer);
  if (layer.arguments.size() == 0) return total;
  require_fused_channels(layer);
  return (layer.scope / "conv").biased_convolution(activate(total, activations::silu), total.channels(), {});
}

/// [channels, channels]. In spite of its name, Concat_bifpn adds. ReLU and a Conv follow.
Value bifpn_add_and_conv(const Layer& layer) {
  const Value total = weighted_sum(layer);
  require_fused_channels(layer);
  return (layer.scope / "conv").conv(activate(total, activations::relu), total.channels());
}

/// [dimension]
Value bifpn_concat(const Layer& layer) {
  require(layer.arguments.integer(0, 1) == 1,
          "it joins its inputs' channels, so its argument can only be the dimension 1; to add them, use "
          "BiFPN_Add");
  return concat(weighed_inputs(layer));
}

const RegisterModules bifpn_modules{
    {"BiFPN_Add", bifpn_add, 2},
    {"BiFPN_Add2", bifpn_add, 2},
    {"BiFPN_Add3", bifpn_add, 2},
    {"BiFPN_Concat", bifpn_concat, 1},
    {"BiFPN_Concat2", bifpn_concat, 1},
    {"BiFPN_Concat3", bifpn_concat, 1},
    {"Concat_bifpn", bifpn_add_and_conv, 2},
};

}  // namespace
}  // namespace yoke
