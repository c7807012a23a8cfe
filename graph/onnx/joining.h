// A model with side branches has several heads, but its ONNX file has the outputs of an ordinary model.
#pragma once

#include "graph/model.h"
#include "graph/onnx/writer.h"

namespace yoke::onnx {

/// The predictions of all of a model's heads, as if one head had made them.
struct JoinedHeads {
  /// In the form that the head's emitter writes; see `OnnxLayout`.
  Name rows;
  PredictionLayout layout;
  int64_t row_count = 0;
  /// Empty if there are none. Their shape is in yoke's order.
  Name prototypes;
  Shape prototype_shape;
};

/// Puts the heads' rows one after another. A row has zeros for the classes, and for the coefficients of the
/// prototypes, that its head does not have. Writes nothing for a model with one head.
JoinedHeads join_heads(Writer& out, const Graph& graph, const std::map<ValueId, Name>& written,
                       const Model& model);

}  // namespace yoke::onnx
