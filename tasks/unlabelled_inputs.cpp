#include "tasks/unlabelled_inputs.h"

#include "graph/head.h"

namespace yoke {

NamedTensors encode_unlabelled(const Graph& graph, std::span<const Instances> labels) {
  NamedTensors inputs;
  for (const auto& [name, id] : graph.sources()) {
    if (!name.starts_with(unlabelled_input)) continue;
    const TensorType& type = graph.values()[id].type;
    const std::span<int32_t> bits = (inputs[name] = HostTensor(type)).as<int32_t>();
    const size_t each = bits.size() / type.shape[0];
    for (size_t image = 0; image < labels.size(); ++image) {
      draw_unlabelled(labels[image].unlabelled, static_cast<int>(type.shape[1]),
                      static_cast<int>(type.shape[2]), bits.subspan(image * each, each));
    }
  }
  return inputs;
}

}  // namespace yoke
