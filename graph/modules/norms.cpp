#include "graph/modules/norms.h"

#include "graph/module_tree.h"
#include "graph/modules/dropout.h"
#include "graph/modules/kept_channels.h"
#include "ops/normalize/op.h"

namespace yoke {

NormWeights::NormWeights(const Scope& scope, int64_t channels)
    : weight(scope.state("weight", Role::gain, {channels}, {channels}, always(1))),
      bias(scope.state("bias", Role::bias, {channels}, {channels}, always(0))) {}

Value layer_norm(const Scope& scope, Value x, double epsilon) {
  x.graph->set_label(scope.path());
  const NormWeights weights(scope, x.channels());
  return scope.named(emit(LayerNorm{epsilon}, {x, weights.weight, weights.bias}));
}

namespace {

double read_norm_epsilon(const Layer& layer, size_t index) {
  const double epsilon = layer.arguments.number(index, usual_norm_epsilon);
  require(epsilon > 0 && epsilon < 1, "{} is neither the {} channels of its input nor an epsilon", epsilon,
          layer.x().channels());
  return epsilon;
}

/// [[channels,] epsilon]
Value layer_norm_layer(const Layer& layer) {
  const KeptChannels row(layer, "LayerNorm");
  row.allow_at_most(1);
  return layer_norm(layer.scope, layer.x(), read_norm_epsilon(layer, row.position(0)));
}

/// [groups, [channels,] epsilon]
Value group_norm_layer(const Layer& layer) {
  const Arguments& a = layer.arguments;
  const Value x = layer.x();
  const bool has_channels = a.size() == 3 || (a.has(1) && a.number(1) >= 1);
  if (has_channels && a.has(1)) {
    require(a.integer(1) == x.channels() || layer.scaled(a.integer(1)) == x.channels(),
            "it keeps its input's {} channels, so argument 2 cannot be {}", x.channels(), a.integer(1));
  }
  const NormWeights weights(layer.scope, x.channels());
  return group_norm(x, a.integer(0), weights.weight, weights.bias,
                    read_norm_epsilon(layer, has_channels ? 2 : 1));
}

/// [probability, inplace]
Value dropout_layer(const Layer& layer) {
  const double probability = layer.arguments.number(0, 0.5);
  require(probability >= 0 && probability < 1, "the probability must be at least 0 and below 1, not {}",
          probability);
  declare(layer.scope, "nn.Dropout", {{"p", probability}, {"inplace", layer.arguments.flag(1, false)}});
  return dropout(layer.scope, layer.x(), probability);
}

const RegisterModules norm_modules{{"LayerNorm", layer_norm_layer, 2},
                                   {"nn.Dropout", dropout_layer, 2},
                                   {"nn.GroupNorm", group_norm_layer, 3},
                                   {"nn.LayerNorm", layer_norm_layer, 2}};

}  // namespace
}  // namespace yoke
