#include "graph/onnx/joining.h"

#include <algorithm>
#include <numeric>

namespace yoke::onnx {
namespace {

/// Column i of the result is column `sources[i]` of `rows`, or zeros if that is negative. The first is not.
/// Slices and pads run in more runtimes than a Gather does, and faster.
Name spread_columns(Writer& out, const Name& rows, int64_t axis, const std::vector<int>& sources) {
  Names runs;
  for (size_t at = 0; at < sources.size();) {
    const int first = sources[at];
    int count = 0;
    for (; at < sources.size() && sources[at] == first + count; ++at) ++count;
    Shape margins(6, 0);
    int64_t& zeros = margins[3 + axis];
    for (; at < sources.size() && sources[at] < 0; ++at) ++zeros;
    const Name run = out.slice(rows, axis, first, count);
    runs.push_back(zeros > 0 ? out.add("Pad", {run, out.integers(margins)}) : run);
  }
  return runs.size() == 1 ? runs[0] : out.concat(runs, axis);
}

/// For a one-class head whose class value was never trained: with a value of 1, its score is conditional.
Name with_certain_class(Writer& out, const Name& rows) {
  const Name confidence = out.slice(rows, 2, PredictionLayout::confidence_column, 1);
  const Name ones = out.add("Add", {out.add("Mul", {confidence, out.scalar(0)}), out.scalar(1)});
  return out.concat({out.slice(rows, 2, 0, PredictionLayout::first_class_column), ones}, 2);
}

PredictionLayout joined_layout(const Model& model) {
  using enum PredictionLayout::Scoring;
  PredictionLayout layout = model.prediction_layout();
  if (model.head_outputs().size() == 1) return layout;
  layout.classes = model.file().all_classes();
  if (layout.scoring == confidence_only) layout.scoring = conditional;
  layout.prototypes *= static_cast<int>(model.head_outputs().size());
  if (layout.prototypes > 0) layout.extras.at(0).width = layout.prototypes;
  return layout;
}

}  // namespace

JoinedHeads join_heads(Writer& out, const Graph& graph, const std::map<ValueId, Name>& written,
                       const Model& model) {
  const bool is_transposed = model.head().onnx_layout().is_ultralytics;
  const bool has_branches = model.head_outputs().size() > 1;
  // Ultralytics' form has no column for the confidence.
  const int first_class = PredictionLayout::first_class_column - (is_transposed ? 1 : 0);
  JoinedHeads joined{{}, joined_layout(model), 0, {}, {}};
  const int first_extra = first_class + joined.layout.classes;
  Names rows;
  Names prototypes;
  for (const HeadOutput& head : model.head_outputs()) {
    const PredictionLayout& layout = head.layout;
    const ValueId predictions = graph.outputs().at(head.name("predictions"));
    joined.row_count += graph.values()[predictions].type.shape[1];
    rows.push_back(written.at(predictions));
    const int earlier_coefficients = static_cast<int>(prototypes.size()) * layout.prototypes;
    if (layout.prototypes > 0) {
      const ValueId maps = graph.outputs().at(head.name("prototypes"));
      prototypes.push_back(written.at(maps));
      joined.prototype_shape = graph.values()[maps].type.shape;
      joined.prototype_shape.back() = joined.layout.prototypes;
    }
    if (!has_branches) continue;

    std::vector<int> sources(first_extra + joined.layout.width() - joined.layout.first_extra_column(), -1);
    std::iota(sources.begin(), sources.begin() + first_class, 0);
    for (int id = 0; id < layout.classes; ++id) {
      if (head.ids[id] >= 0) sources[first_class + head.ids[id]] = first_class + id;
    }
    for (int extra = 0; extra < layout.width() - layout.first_extra_column(); ++extra)
      sources[first_extra + earlier_coefficients + extra] = first_class + layout.classes + extra;
    if (layout.scoring == PredictionLayout::Scoring::confidence_only)
      rows.back() = with_certain_class(out, rows.back());
    rows.back() = spread_columns(out, rows.back(), is_transposed ? 1 : 2, sources);
  }
  joined.rows = has_branches ? out.concat(rows, is_transposed ? 2 : 1) : rows[0];
  if (!prototypes.empty()) joined.prototypes = has_branches ? out.concat(prototypes, 1) : prototypes[0];
  return joined;
}

}  // namespace yoke::onnx
