#include "tasks/detect/dfl_head.h"

#include <algorithm>
#include <cmath>

#include "graph/modules/blocks.h"
#include "ops/arithmetic/op.h"
#include "ops/concat/op.h"
#include "ops/constant/op.h"
#include "ops/detection/points.h"
#include "ops/dfl_loss/op.h"
#include "ops/point_decode/op.h"
#include "ops/task_align/op.h"
#include "tasks/detect/head_hyperparameters.h"

namespace yoke {
namespace {

constexpr IouEpsilons dfl_epsilons{.general = 1e-7, .height = 1e-7, .aspect = 1e-7};

Scope::Initial starting_at(double value) {
  return [=](Random&, int64_t) { return value; };
}

/// A branch's last convolution.
Value logit_convolution(const Scope& scope, Value x, int64_t channels, Scope::Initial first_bias,
                        const ClassRows& rows = {}) {
  std::vector<StateEntry>& entries = scope.forward().entries;
  const Value y = scope.convolution(x, channels, {}, true);
  entries.back().class_rows = rows;
  const Value bias = scope.per_channel("bias", Role::bias, y, {channels}, std::move(first_bias));
  entries.back().class_rows = rows;
  return scope.named(y + bias);
}

/// Two 3x3 convolutions of `width` channels, and then the outputs.
Value plain_branch(const Scope& scope, Value x, int64_t width, int64_t outputs, Scope::Initial first_bias) {
  const Value features = (scope / 1).conv((scope / 0).conv(x, width, {3}), width, {3});
  return logit_convolution(scope / 2, features, outputs, std::move(first_bias));
}

void build_extra_branches(const Layer& layer, const PointExtras& extras) {
  Forward& forward = layer.scope.forward();
  forward.extras = extras;
  const int64_t width = std::max<int64_t>(layer.inputs[0].channels() / 4, extras.width);
  for (int level = 0; level < std::ssize(layer.inputs); ++level) {
    forward.extra_outputs.push_back(plain_branch(layer.scope / "cv4" / level, layer.inputs[level], width,
                                                 extras.width, uniform_by_fan_in(width)));
  }
}

const char* extras_name(PointExtras::Kind kind) {
  if (kind == PointExtras::Kind::keypoints) return "keypoints";
  return kind == PointExtras::Kind::angle ? "angle" : "coefficients";
}

/// Each class's inverse count to the given power, scaled to a mean of 1. A class without objects gets the
/// mean.
std::vector<double> class_weights(const std::vector<int64_t>& counts, double power) {
  const auto raw_weight = [&](int64_t count) { return std::pow(static_cast<double>(count), -power); };
  double sum = 0;
  int present = 0;
  for (const int64_t count : counts) {
    if (count == 0) continue;
    sum += raw_weight(count);
    ++present;
  }
  std::vector<double> weights(counts.size());
  std::ranges::transform(counts, weights.begin(),
                         [&](int64_t count) { return count > 0 ? raw_weight(count) * present / sum : 1; });
  return weights;
}

}  // namespace

void build_dfl_head(const Layer& layer, const PointExtras& extras) {
  const ModelFile& file = layer.scope.file();
  const auto levels = static_cast<int>(layer.inputs.size());
  Forward& forward = layer.scope.forward();
  forward.output_channels = file.classes;
  const int64_t box_width = std::max<int64_t>(layer.inputs[0].channels() / 4, 4 * reg_max);
  const int64_t usual_class_width =
      std::max<int64_t>(layer.inputs[0].channels(), std::min(file.classes, 100));
  const int64_t class_width = file.class_branch_width > 0 ? file.class_branch_width : usual_class_width;
  // YOLO11's class branches are depthwise separable, and only its C3k2 blocks tell it from YOLOv8.
  const bool is_separable = std::ranges::count(file.layers, "C3k2", &LayerSpec::module) > 0;
  for (int level = 0; level < levels; ++level) {
    const int stride = measure_level(layer.scope, layer.inputs[level], level, levels).stride;
    forward.box_outputs.push_back(plain_branch(layer.scope / "cv2" / level, layer.inputs[level], box_width,
                                               4 * reg_max, starting_at(2)));

    const Scope classes = layer.scope / "cv3" / level;
    Value x = layer.inputs[level];
    for (int i = 0; i < 2; ++i) {
      x = is_separable
              ? (classes / i / 1).conv(depthwise_conv(classes / i / 0, x, x.channels(), {3}), class_width)
              : (classes / i).conv(x, class_width, {3});
    }
    // Five objects in a 640-pixel image, spread evenly over the classes.
    const double prior = std::log(5.0 / file.classes / std::pow(640.0 / stride, 2));
    forward.outputs.push_back(logit_convolution(classes / 2, x, file.classes, starting_at(prior), {1, 0}));
  }
  // The bins' values, which upstream holds as a convolution. It counts as a parameter there.
  (layer.scope / "dfl" / "conv")
      .state("weight", Role::constant, {1, reg_max, 1, 1}, {reg_max},
             [](Random&, int64_t bin) { return static_cast<double>(bin); });
  declare_filter(layer.scope / "dfl" / "conv", {1, reg_max, 1, 1});
  declare(layer.scope / "dfl", "DFL", {{"c1", reg_max}});
  declare_levels(layer.scope);
  declare_attributes(layer.scope,
                     {{"reg_max", reg_max}, {"no", file.classes + 4 * reg_max}, {"inplace", true}});
  if (extras.width > 0) build_extra_branches(layer, extras);
}

DflHead::DflHead(int min_side_level)
    : min_side_level_(min_side_level),
      hyperparameters_(detection_hyperparameters(ultralytics_dialect,
                                                 {{"box", {1, 20}}, {"cls", {0.2, 4}}, {"dfl", {0.4, 6}}})) {}

std::vector<LossTerm> DflHead::loss_terms() const {
  return {{"box", "Box loss"}, {"dfl", "Distribution loss"}, {"cls", "Class loss"}};
}

std::vector<LossTerm> DflHead::box_terms_and(const std::vector<LossTerm>& more) const {
  std::vector<LossTerm> terms = DflHead::loss_terms();
  terms.insert(terms.end(), more.begin(), more.end());
  return terms;
}

Loss DflHead::combined(const Loss& boxes, const Loss& more) {
  return {boxes.total + more.total, concat({boxes.terms, more.terms}), boxes.assignment};
}

Loss DflHead::loss(const Forward& forward, const Targets& targets, const LossSettings& settings) const {
  return box_loss(forward, targets, settings, {});
}

Loss DflHead::box_loss(const Forward& forward, const Targets& targets, const LossSettings& settings,
                       const Values& angles) const {
  const bool is_rotated = !angles.empty();
  Graph& graph = *targets.rows.graph;
  const AnchorGrid& grid = forward.grid;
  const HeadSettings& hyp = settings.hyperparameters;
  const Values labels{emit(DflDecode{grid}, forward.box_outputs), targets.rows, targets.starts};
  const Values assignment = graph.add(TaskAlign{grid, dfl_epsilons, min_side_level_, is_rotated},
                                      joined({labels, forward.outputs, angles}));
  const Value assigned_gt = assignment[TaskAlign::Out::assigned_gt];
  const Value weights = assignment[TaskAlign::Out::weights];
  Value weight_sum = assignment[TaskAlign::Out::weight_sum];
  const IouKind iou{static_cast<size_t>(hyp.at("iou_loss")), dfl_epsilons};
  DflDetectionLoss op{grid, hyp.at("box"), hyp.at("dfl"), hyp.at("cls"), iou, grid.images, is_rotated};
  if (is_rotated) op.angle = hyp.at("angle");
  if (forward.share.is_synchronized) {
    weight_sum = emit(AllReduce{}, {weight_sum});
    op.images = forward.share.all_images;
  }
  Values operands =
      joined({labels, {assigned_gt, weights, weight_sum}, forward.box_outputs, forward.outputs, angles});
  op.weighs_classes = hyp.at("cls_pw") > 0 && !settings.class_counts.empty();
  if (op.weighs_classes) {
    operands.push_back(constant(graph, {weights.type().dtype, {grid.classes}},
                                class_weights(settings.class_counts, hyp.at("cls_pw"))));
  }
  const Values outputs = graph.add(op, operands);
  return {outputs[DflDetectionLoss::Out::total],
          outputs[DflDetectionLoss::Out::terms],
          {{"matches", assigned_gt}, {"weights", weights}}};
}

Predictions DflHead::decode(const Forward& forward) const {
  const Value distances = emit(DflDecode{forward.grid}, forward.box_outputs);
  const PointExtras& extras = forward.extras;
  PredictionLayout layout{forward.grid.classes};
  if (extras.width > 0) layout.extras.push_back({extras_name(extras.kind), extras.width});
  const Values operands = joined({{distances}, forward.extra_outputs, forward.outputs});
  return {emit(DecodePoints{forward.grid, extras}, operands), layout};
}

// A run's own hyp.yaml lists these keys at their defaults. `obj` may have any value, since hyp.shapes sets it
// and serves every family.
void DflHead::check_given(const HeadSettings& given, const std::string& source) const {
  const HeadSettings defaults = default_settings();
  for (const char* key : {"anchor_t", "obj_pw", "anchors", "loss_ota"}) {
    require(!given.contains(key) || given.at(key) == defaults.at(key),
            "{}: `{}` is for a family with anchors, such as YOLOv5, whose loss gains are on another scale. "
            "Start from hyp.ultralytics, or take out the loss keys",
            source, key);
  }
}

void DflHead::configure(ModelFile& file, const HeadSettings& hyperparameters) const {
  require(hyperparameters.at("label_smoothing") == 0 && hyperparameters.at("fl_gamma") == 0,
          "the loss of {} has no label smoothing or fl_gamma; leave them out", file.source.name);
  require(hyperparameters.at("cls_pw") <= 1,
          "cls_pw: for {} it is the power of the class weights, from 0 to 1, and not the weight of positives",
          file.source.name);
}

void DflHead::read_model_keys(const YamlFile& yaml, ModelFile& file) const {
  constexpr auto key = "class_branch_width";
  if (yaml.has(key)) file.class_branch_width = yaml.integer(yaml.at(key), key, 1, max_layer_width);
}

// The class branches' width follows from the number of classes, so weights for other classes may have
// another.
std::optional<ModelFile> DflHead::with_widths_of(const ModelFile& file, const StateDict& weights) const {
  // The weights may lack the first levels, which a changed model has added.
  const std::string branches = file.head_prefix() + "cv3.";
  const auto filter = std::ranges::find_if(weights, [&](const auto& entry) {
    return entry.first.starts_with(branches) && entry.first.substr(branches.size() + 1) == ".2.weight";
  });
  if (filter == weights.end() || filter->second.shape().size() != 4) return std::nullopt;
  ModelFile fitted = file;
  fitted.class_branch_width = static_cast<int>(filter->second.shape()[1]);
  return fitted;
}

}  // namespace yoke
