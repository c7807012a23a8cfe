// Turns the nodes of a folded graph into ONNX nodes. Every tensor of four axes has its last one second there,
// so feature maps are NCHW and filters OIHW.
#pragma once

#include "graph/folding.h"
#include "graph/onnx/export.h"
#include "graph/onnx/writer.h"

namespace yoke::onnx {

/// One node on its way out.
struct Emission {
  Writer& out;
  const Node& node;
  const FoldedGraph& folded;
  /// Of the values that have been written.
  const std::map<ValueId, Name>& names;
  const OnnxOptions& options;

  /// An input, in ONNX's layout. State is written out.
  Name x(size_t input = 0) const;
  size_t rank(size_t input = 0) const { return node.input_types.at(input).shape.size(); }
  /// An input that is state, in yoke's layout.
  HostTensor state(size_t input) const;
  /// Writes `tensor` under the name of that input.
  Name weights(size_t input, const HostTensor& tensor) const;
};

using Emitters = std::map<std::string_view, Name (*)(const Emission&)>;
/// By op name, for the ops that move elements or work along an axis.
Emitters axis_emitters();
Emitters elementwise_emitters();
Emitters normalization_emitters();
Emitters resampling_emitters();
Emitters window_emitters();

Name activated(Writer& out, const Name& x, const Activation& activation);

/// Writes the node, and returns its first output. Refuses an op that has no emitter.
Name emit_node(const Emission& e);

// The head, which is all that depends on the kind of detector.

Name decode_anchors(const Emission& e);
Name dfl_decode(const Emission& e);
Name decode_points(const Emission& e);
Name image_row(const Emission& e);

}  // namespace yoke::onnx
