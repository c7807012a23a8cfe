// The end of an ONNX file: the predictions in the form that their readers expect.
#pragma once

#include "graph/onnx/export.h"
#include "graph/onnx/writer.h"

namespace yoke::onnx {

/// Declares the outputs of the folded `graph`, whose values have been `written`. The predictions come first,
/// after NMS if that is asked for. Any others, such as the prototypes of masks, are "output1" and so on.
void add_outputs(Writer& out, const Graph& graph, const std::map<ValueId, Name>& written, const Model& model,
                 const OnnxOptions& options);

Dimension batch_dimension(const Model& model, const OnnxOptions& options);

}  // namespace yoke::onnx
