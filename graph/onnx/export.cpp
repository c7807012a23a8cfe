#include "graph/onnx/export.h"

#include <algorithm>

#include "engine/io/quoting.h"
#include "graph/onnx/emitters.h"
#include "graph/onnx/outputs.h"

namespace yoke {
namespace onnx {

HostTensor Emission::state(size_t input) const {
  return folded.state.at(folded.graph.values()[node.inputs.at(input)].name).fetch();
}

Name Emission::x(size_t input) const {
  if (names.contains(node.inputs.at(input))) return names.at(node.inputs[input]);
  return weights(input, rank(input) == 4 ? state(input).permuted({0, 3, 1, 2}) : state(input));
}

Name Emission::weights(size_t input, const HostTensor& tensor) const {
  return out.constant(tensor.cast(out.real()), folded.graph.values()[node.inputs.at(input)].name);
}

}  // namespace onnx

namespace {

/// As upstream's loaders expect them: a Python dict by class number.
std::string names_dictionary(const std::vector<std::string>& names) {
  std::string text;
  for (size_t id = 0; id < names.size(); ++id) {
    text += fmt::format("{}{}: {}", id == 0 ? "" : ", ", id, json_string(names[id]));
  }
  return "{" + text + "}";
}

/// The keys that Ultralytics reads. Most values are Python literals.
std::map<std::string, std::string> metadata_of(const Model& model, const std::vector<std::string>& names,
                                               const OnnxOptions& options) {
  const auto flag = [](bool value) { return value ? "True" : "False"; };
  const BatchShape& shape = options.shape;
  const bool is_nms_free = model.prediction_layout().is_nms_free;
  std::string arguments =
      fmt::format("'batch': {}, 'dynamic': {}, 'opset': {}, 'nms': {}", shape.images,
                  flag(leaves_size_open(options)), options.opset, flag(options.nms && !is_nms_free));
  if (const auto& nms = options.nms) {
    if (!is_nms_free) arguments += fmt::format(", 'conf': {}, 'iou': {}", nms->confidence, nms->iou);
    arguments += fmt::format(", 'max_det': {}, 'agnostic_nms': {}", nms->max_detections, flag(nms->agnostic));
  }
  std::map<std::string, std::string> metadata = options.metadata;
  if (model.file().has_one_to_one) metadata["end2end"] = flag(is_nms_free);
  metadata.merge(model.head().onnx_metadata(model.file()));
  metadata.insert({{"task", std::string(model.head().task())},
                   {"names", names_dictionary(names)},
                   {"stride", std::to_string(model.size_step())},
                   {"imgsz", fmt::format("[{}, {}]", shape.height, shape.width)},
                   {"batch", std::to_string(shape.images)},
                   {"channels", std::to_string(model.file().input_channels)},
                   {"args", "{" + arguments + "}"}});
  return metadata;
}

/// The network as it is built for `shape`.
onnx::Writer trace(const Model& model, const StateDict& weights, const BatchShape& shape,
                   const OnnxOptions& options) {
  using namespace onnx;
  const FoldedGraph folded = fold_model(model, weights, shape);
  const Graph& graph = folded.graph;
  Writer out(options.half ? DType::f16 : DType::f32);
  const auto side = [&](const char* name, int size) {
    return options.dynamic_size ? Dimension(name) : Dimension(size);
  };
  std::map<ValueId, Name> written{
      {graph.sources().at("images"), out.input("images", out.real(),
                                               {batch_dimension(model, options), model.file().input_channels,
                                                side("height", shape.height), side("width", shape.width)})}};
  for (const Node& node : graph.nodes()) {
    out.set_label(node.label);
    const Name result = emit_node({out, node, folded, written, options});
    written[node.outputs[0]] = result;
  }
  add_outputs(out, graph, written, model, options);
  return out;
}

}  // namespace

bool follows_ultralytics(const Model& model, const OnnxOptions& options) {
  if (options.convention == OnnxConvention::family) return model.head().onnx_layout().is_ultralytics;
  return options.convention == OnnxConvention::ultralytics;
}

bool leaves_size_open(const OnnxOptions& options) {
  constexpr int usual_side = 640;
  const bool is_usual = options.shape.height == usual_side && options.shape.width == usual_side;
  return options.dynamic_size && (options.is_declared_dynamic || is_usual);
}

std::string export_onnx(const Model& model, const StateDict& weights, const std::vector<std::string>& names,
                        const OnnxOptions& options) {
  BatchShape shape = options.shape;
  // Blocks are built for one shape, and may write its sizes into their ops. So a file holds for any shape
  // only if two give the same nodes. A batch of 1 would not do, since it broadcasts.
  std::vector<std::pair<onnx::Name, uint64_t>> at_other_shape;
  if (options.dynamic_batch) {
    shape.images = 2;
    const int step = options.dynamic_size ? model.size_step() : 0;
    at_other_shape =
        trace(model, weights, {3, shape.height + step, shape.width + 2 * step}, options).digests();
  }
  const onnx::Writer out = trace(model, weights, shape, options);
  if (options.dynamic_batch) {
    const auto nodes = out.digests();
    const auto differing = std::ranges::mismatch(nodes, at_other_shape).in1;
    require(differing == nodes.end(),
            "{} depends on the input's shape, so the ONNX file needs a fixed one: give {}",
            differing == nodes.end() ? "" : differing->first,
            options.dynamic_size ? "--img-size and --batch-size" : "--batch-size instead of --dynamic-batch");
  }
  return out.finish(options.opset, metadata_of(model, names, options));
}

}  // namespace yoke
