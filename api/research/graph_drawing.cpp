#include "api/research/graph_drawing.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <numbers>

#include "api/research/profile.h"
#include "engine/plan.h"
#include "graph/folding.h"
#include "train/step/graphs.h"

namespace yoke {
namespace {

constexpr double column_width = 660, arc_room = 110, row_height = 17, top = 62;
constexpr Colour forward_colour = 0x1F5FA8, backward_colour = 0xB4501E, repeated_colour = 0x2E7D32,
                 arc_colour = 0x9AA5B1;

/// Nodes run from the top down. An arc joins each to the nodes that read it.
class Column {
 public:
  /// The passes give repeated nodes new values, from `first_repeated` on.
  Column(Figure& figure, int position, std::string layer, ValueId first_repeated = INT_MAX)
      : figure_(figure),
        left_(position * column_width + arc_room),
        layer_(std::move(layer)),
        first_repeated_(first_repeated) {}

  void draw(const std::string& title, const Graph& graph, const Plan* plan = nullptr) {
    std::map<ValueId, int> rows;
    int row = 0;
    for (const Node& node : graph.nodes()) {
      if (!layer_.empty() && layer_of(node.label) != layer_) continue;
      for (const ValueId id : node.inputs) {
        if (rows.contains(id)) draw_arc(rows.at(id), row);
      }
      for (const ValueId id : node.outputs) rows[id] = row;
      draw_node(node, row++, plan != nullptr ? sharing_note(*plan, node) : "");
    }
    figure_.marks.emplace_back(
        Figure::Text{{left_, 40}, fmt::format("{}: {} nodes", title, row), Figure::Align::start, 15});
    figure_.height = std::max(figure_.height, static_cast<int>(y_of(row)));
  }

 private:
  static double y_of(int row) { return top + row * row_height; }

  static std::string sharing_note(const Plan& plan, const Node& node) {
    if (node.outputs.empty()) return "";
    const auto shares = [&](ValueId id) {
      return plan.storage.values[id].buffer == plan.storage.values[node.outputs[0]].buffer;
    };
    const Sharing sharing = node.op.sharing(node.input_types);
    if (sharing.gathers_inputs || sharing.views_from_channel >= 0)
      return std::ranges::all_of(node.inputs, shares) ? ", no copy" : "";
    return !sharing.overwrites.empty() && std::ranges::any_of(node.inputs, shares) ? ", in place" : "";
  }

  void draw_arc(int from, int to) {
    constexpr int segments = 16;
    const double reach = std::min(arc_room - 12, 4 + 11 * std::log2(to - from));
    Figure::Line arc{{}, arc_colour, 0.8};
    for (int i = 0; i <= segments; ++i) {
      const double angle = std::numbers::pi * i / segments;
      arc.points.push_back({left_ - 4 - reach * std::sin(angle),
                            y_of(from) + (y_of(to) - y_of(from)) * (1 - std::cos(angle)) / 2});
    }
    figure_.marks.emplace_back(std::move(arc));
  }

  void draw_node(const Node& node, int row, const std::string& note) {
    const bool is_repeated = !node.outputs.empty() && node.outputs[0] >= first_repeated_;
    const Colour colour = is_repeated ? repeated_colour : node.is_backward ? backward_colour : forward_colour;
    const double y = y_of(row);
    figure_.marks.emplace_back(Figure::Patch{{left_ - 4, y - 4}, 8, 8, colour});
    figure_.marks.emplace_back(
        Figure::Text{{left_ + 10, y}, std::string(node.op.name()), Figure::Align::start, 12, colour});
    const std::string shape = node.outputs.empty() ? "writes state" : to_string(node.output_types[0].shape);
    figure_.marks.emplace_back(
        Figure::Text{{left_ + 195, y},
                     fmt::format("{}  {}{}{}", node.label, shape, is_repeated ? ", repeated" : "", note),
                     Figure::Align::start,
                     11});
  }

  Figure& figure_;
  double left_;
  std::string layer_;
  ValueId first_repeated_;
};

}  // namespace

Figure draw_graphs(const Model& model, const BatchShape& shape, Backend& backend, std::optional<int> layer) {
  require(!layer || *layer < std::ssize(model.file().layers), "--layer: the model has only {} layers",
          model.file().layers.size());
  const std::string label = layer ? fmt::format("{}.{}", model.dialect().root, *layer) : "";
  Figure figure{static_cast<int>(3 * column_width), 0};
  figure.marks.emplace_back(Figure::Text{
      {arc_room, 14},
      "Nodes run from the top down. Blue: forward. Orange: backward. Green: repeated, to save memory."});
  const Graph built = gradient_graph(model, {}, shape, {});
  Column(figure, 0, label).draw("A training step as built", built);
  const Plan plan = make_plan(built, backend);
  Column(figure, 1, label, static_cast<ValueId>(built.values().size()))
      .draw("After the passes", plan.graph, &plan);
  Column(figure, 2, label).draw("Folded for inference", fold_model(model, {}, shape).graph);
  return figure;
}

}  // namespace yoke
