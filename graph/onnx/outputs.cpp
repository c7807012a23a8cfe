#include "graph/onnx/outputs.h"

#include <algorithm>

#include "graph/onnx/joining.h"
#include "graph/onnx/nms.h"
#include "ops/image_row/op.h"

namespace yoke::onnx {
namespace {

/// Takes `rows` apart, which are [image, prediction, value] as the head's emitter wrote them.
ScoredBoxes candidates_in(Writer& out, const Name& rows, const PredictionLayout& layout, const Model& model) {
  using enum PredictionLayout::Scoring;
  const bool has_confidence = !model.head().onnx_layout().is_ultralytics;
  const int first_class = PredictionLayout::first_class_column - (has_confidence ? 0 : 1);
  ScoredBoxes candidates{
      .boxes = out.slice(rows, 2, 0, 4),
      .scores = layout.scoring == confidence_only ? out.slice(rows, 2, PredictionLayout::confidence_column, 1)
                                                  : out.slice(rows, 2, first_class, layout.classes),
      .extra_width = layout.width() - layout.first_extra_column(),
      .is_rotated = std::ranges::count(layout.extras, "angle", &PredictionLayout::Extra::name) > 0,
      .rows = rows};
  if (layout.scoring == conditional) {
    candidates.scores =
        out.add("Mul", {candidates.scores, out.slice(rows, 2, PredictionLayout::confidence_column, 1)});
  }
  if (candidates.extra_width > 0)
    candidates.extras = out.slice(rows, 2, first_class + layout.classes, candidates.extra_width);
  return candidates;
}

void add_raw_output(Writer& out, const Name& name, const JoinedHeads& heads, const Model& model,
                    const OnnxOptions& options) {
  const Dimension batch = batch_dimension(model, options);
  const Dimension rows = options.dynamic_size ? Dimension("anchors") : Dimension(heads.row_count);
  const int64_t width = heads.layout.width();
  Name predictions = heads.rows;
  const bool is_written_so = model.head().onnx_layout().is_ultralytics;
  if (!follows_ultralytics(model, options)) {
    require(!is_written_so,
            "--layout yolov7: this model has no objectness, so it has that layout only with --nms");
    return out.output(name, predictions, out.real(), {batch, rows, width});
  }
  if (!is_written_so) {
    const ScoredBoxes candidates = candidates_in(out, predictions, heads.layout, model);
    Names parts{candidates.boxes, candidates.scores};
    if (candidates.extra_width > 0) parts.push_back(candidates.extras);
    predictions = out.transpose(out.concat(parts, 2), {0, 2, 1});
  }
  out.output(name, predictions, out.real(), {batch, width - 1, rows});
}

void add_nms_output(Writer& out, const Name& name, const JoinedHeads& heads, const Model& model,
                    const OnnxOptions& options) {
  const OnnxNms& nms = *options.nms;
  const Dimension batch = batch_dimension(model, options);
  const bool is_ultralytics = follows_ultralytics(model, options) && !nms.for_tensorrt;
  const bool is_written_so = model.head().onnx_layout().is_ultralytics;
  const PredictionLayout& layout = heads.layout;
  require(is_ultralytics || !layout.is_nms_free,
          "--nms-free has only the layout of Ultralytics; leave out --layout");
  require(is_ultralytics || !is_written_so || layout.extras.empty(),
          "this form of NMS gives only upright boxes, and would lose the results of the task `{}`; give just "
          "--nms",
          model.head().task());
  // ONNX's NMS takes only float32.
  if (!nms.for_tensorrt) out.set_real(DType::f32);
  Name rows = options.half && !nms.for_tensorrt ? out.cast(heads.rows, DType::f32) : heads.rows;
  if (is_written_so) rows = out.transpose(rows, {0, 2, 1});
  const ScoredBoxes candidates = candidates_in(out, rows, layout, model);
  if (nms.for_tensorrt) return add_tensorrt_nms(out, candidates, nms, batch);
  if (!is_ultralytics)
    return out.output(name, listed_nms(out, candidates, nms), DType::f32, {"detections", 7});
  const Name kept = layout.is_nms_free ? best_detections(out, candidates, layout.classes, nms)
                                       : padded_nms(out, candidates, nms);
  out.output(name, kept, DType::f32, {batch, nms.max_detections, 6 + candidates.extra_width});
}

}  // namespace

Dimension batch_dimension(const Model& model, const OnnxOptions& options) {
  if (!options.dynamic_batch) return options.shape.images;
  return leaves_size_open(options) || !follows_ultralytics(model, options) ? "batch" : "";
}

void add_outputs(Writer& out, const Graph& graph, const std::map<ValueId, Name>& written, const Model& model,
                 const OnnxOptions& options) {
  const DType real = out.real();
  out.set_label("heads");
  const JoinedHeads heads = join_heads(out, graph, written, model);
  const Name name =
      options.convention == OnnxConvention::ultralytics ? "output0" : model.head().onnx_layout().output_name;
  out.set_label(options.nms ? "nms" : "output");
  if (graph.nodes().back().op.is<ImageRow>()) {
    require(!options.nms && options.convention != OnnxConvention::yolov7,
            "{} does not apply to a classifier, which predicts no boxes; leave it out",
            options.nms ? "--nms" : "--layout yolov7");
    out.output(name, heads.rows, real, {batch_dimension(model, options), model.file().classes});
  } else if (options.nms) {
    add_nms_output(out, name, heads, model, options);
  } else {
    add_raw_output(out, name, heads, model, options);
  }

  if (heads.prototypes.empty()) return;
  const Shape& shape = heads.prototype_shape;
  const auto side = [&](const char* name, int64_t size) {
    return options.dynamic_size ? Dimension(name) : Dimension(size);
  };
  out.output("output1", heads.prototypes, real,
             {batch_dimension(model, options), shape[3], side("prototypes_height", shape[1]),
              side("prototypes_width", shape[2])});
}

}  // namespace yoke::onnx
