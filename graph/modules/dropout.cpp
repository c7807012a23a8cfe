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

std::optional<HostTensor> dropout_keys(const Graph& graph, uint64_t seed, int epoch,
                                       std::span<const int> samples) {
  const auto input = graph.sources().find(dropout_keys_input);
  if (input == graph.sources().end()) return std::nullopt;
  const TensorType& type = graph.values()[input->second].type;
  std::vector<double> keys(type.elements());
  for (size_t i = 0; i < keys.size(); ++i) {
    const uint64_t sample = i < samples.size() ? samples[i] : i;
    keys[i] = Random(seed, "dropout", epoch, sample).below(Dropout::key_limit);
  }
  return HostTensor(type, keys);
}

}  // namespace yoke
