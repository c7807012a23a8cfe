#include "graph/summary.h"

namespace yoke {

std::vector<LayerSummary> summarize(const Model& model, int width, int height) {
  Graph graph;
  const Forward forward = model.build(graph, {1, height, width}, true);
  std::vector<LayerSummary> layers;
  for (const Value& output : forward.layers) {
    const Shape& nhwc = output.type().shape;
    layers.push_back({{nhwc[1], nhwc[2], nhwc[3]}});
  }
  if (layers.size() < model.file().layers.size()) {
    const PredictionLayout& layout = model.prediction_layout();
    // With direct scores, the confidence only repeats the best of them.
    const int repeated = layout.scoring == PredictionLayout::Scoring::direct ? 1 : 0;
    // A classifier has pooled the cells into one.
    const bool is_pooled = forward.outputs[0].type().rows() < forward.grid.levels[0].height;
    layers.push_back(
        {is_pooled ? Shape{layout.classes} : Shape{forward.grid.cells(), layout.width() - repeated}});
  }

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
