#include "graph/modules/dropout.h"

#include "engine/random.h"
#include "ops/dropout/op.h"

namespace yoke {

Value dropout(const Scope& scope, Value x, double probability) {
  if (!scope.training() || probability == 0) return x;
  Graph& graph = *x.graph;
  const auto known = graph.sources().find(dropout_keys_input);
  const Value keys = known != graph.sources().end()
                         ? Value{&graph, known->second}
                         : graph.input(dropout_keys_input, {real_of(x.type().dtype), {x.type().shape[0]}});
  return emit(Dropout{probability, static_cast<uint32_t>(Random(0, scope.path()).bits())}, {x, keys});
}

HostTensor dropout_keys(const TensorType& type, uint64_t seed, int epoch, std::span<const int> samples) {
  std::vector<double> keys(type.elements());
  for (size_t i = 0; i < keys.size(); ++i) {
    const uint64_t sample = i < samples.size() ? samples[i] : i;
    keys[i] = Random(seed, "dropout", epoch, sample).below(Dropout::key_limit);
  }
  return {type, keys};
}

}  // namespace yoke
