#include "graph/summary.h"

namespace yoke {

std::vector<LayerSummary> summarize(const Model& model, int size) {
  Graph graph;
  const Forward forward = model.build(graph, {1, size, size}, true);
  std::vector<LayerSummary> layers;
  for (const Value& output : forward.layers) {
    const Shape& nhwc = output.type().shape;
    layers.push_back({{nhwc[1], nhwc[2], nhwc[3]}});
  }
  if (layers.size() < model.file().layers.size())
    layers.push_back({{forward.grid.cells(), forward.grid.logits() - (forward.anchors ? 0 : 1)}});

  const auto layer_of = [&](const std::string& name) -> LayerSummary& {
    return layers.at(std::stoi(name.substr(name.find('.') + 1)));
  };
  for (const StateEntry& entry : forward.entries) {
    if (entry.is_parameter()) layer_of(entry.name).parameters += elements_of(entry.shape);
  }
  for (const Node& node : graph.nodes()) {
    if (node.flops() > 0) layer_of(node.label).flops += node.flops();
  }
  return layers;
}

}  // namespace yoke
