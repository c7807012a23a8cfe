#include "tasks/detect/dfl_head.h"

#include <algorithm>
#include <cmath>

#include "ops/arithmetic/op.h"
#include "ops/concat/op.h"
#include "ops/constant/op.h"
#include "ops/detection/points.h"
#include "ops/dfl_loss/op.h"
#include "ops/hide_unlabelled/op.h"
#include "ops/point_decode/op.h"
#include "tasks/detect/head_hyperparameters.h"

namespace yoke {
namespace {

constexpr IouEpsilons dfl_epsilons{.general = 1e-7, .height = 1e-7, .aspect = 1e-7};

/// The one-to-many branch's share of the loss, in a run's first epoch and in its last. It trains the backbone
/// quickly at first, and the one-to-one branch takes the rest.
constexpr double first_one_to_many_share = 0.8, last_one_to_many_share = 0.1;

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

DflHead::DflHead(int min_side_level)
    : min_side_level_(min_side_level),
      hyperparameters_(detection_hyperparameters(ultralytics_dialect,
                                                 {{"box", {1, 20}}, {"cls", {0.2, 4}}, {"dfl", {0.4, 6}}})) {}

std::vector<LossTerm> DflHead::loss_terms() const {
  return {{"box", "Box loss"}, {"dfl", "Distribution loss"}, {"cls", "Class loss"}};
}

std::vector<LossTerm> DflHead::loss_terms_for(const ModelFile& file) const {
  std::vector<LossTerm> terms = loss_terms();
  for (LossTerm& term : terms) {
    if (file.reg_max == 1 && term.name == "dfl") term = {"l1", "Distance loss"};
  }
  return terms;
}

std::vector<LossTerm> DflHead::box_terms_and(const std::vector<LossTerm>& more) const {
  std::vector<LossTerm> terms = DflHead::loss_terms();
  terms.insert(terms.end(), more.begin(), more.end());
  return terms;
}

Loss DflHead::combined(const Loss& boxes, const Loss& more) {
  return {boxes.total + more.total, concat({boxes.terms, more.terms}), boxes.assignment};
}

Value DflHead::one_to_many_share(const Targets& targets, const LossSettings& settings) {
  return first_one_to_many_share +
         targets.progress(settings) * (last_one_to_many_share - first_one_to_many_share);
}

Loss DflHead::loss(const Forward& forward, const Targets& targets, const LossSettings& settings) const {
  if (!forward.one_to_one) return branch_loss(forward, {forward, false}, targets, settings);
  // Only one branch's terms are reported. Those of the mix would move with its shares, and hide the trend.
  Loss one = branch_loss(forward, {*forward.one_to_one, true}, targets, settings);
  if (settings.is_validation) return one;
  const Loss many = branch_loss(forward, {forward, false}, targets, settings);
  const Value share = one_to_many_share(targets, settings);
  Loss mixed{many.total * share + one.total * (1.0 - share), one.terms, many.assignment};
  for (const auto& [name, value] : one.assignment) mixed.assignment["one2one." + name] = value;
  mixed.assignment["one2many.terms"] = many.terms;
  mixed.assignment["one2many.share"] = share;
  return mixed;
}

Loss DflHead::branch_loss(const Forward& forward, const Branch& branch, const Targets& targets,
                          const LossSettings& settings) const {
  return box_loss(forward, branch, targets, settings, {});
}

Values DflHead::assign(const TaskAlign& op, const Values& operands, const Forward& /*forward*/,
                       const Branch& /*branch*/, const Targets& targets,
                       const LossSettings& /*settings*/) const {
  return targets.rows.graph->add(op, operands);
}

Loss DflHead::box_loss(const Forward& forward, const Branch& branch, const Targets& targets,
                       const LossSettings& settings, const Values& angles) const {
  const HeadMaps& maps = branch.maps;
  const bool is_rotated = !angles.empty();
  Graph& graph = *targets.rows.graph;
  const AnchorGrid& grid = forward.grid;
  const HeadSettings& hyp = settings.hyperparameters;
  const Values labels{emit(DflDecode{grid, forward.reg_max}, maps.box_outputs), targets.rows, targets.starts};
  const TaskAlign align{grid,           dfl_epsilons,         min_side_level_,         is_rotated,
                        branch.top_k(), branch.is_one_to_one, forward.extras.is_direct};
  const Values assignment =
      assign(align, joined({labels, maps.outputs, angles}), forward, branch, targets, settings);
  const Value assigned_gt = assignment[TaskAlign::Out::assigned_gt];
  const Value weights = assignment[TaskAlign::Out::weights];
  Value weight_sum = assignment[TaskAlign::Out::weight_sum];
  const IouKind iou{static_cast<size_t>(hyp.at("iou_loss")), dfl_epsilons};
  DflDetectionLoss op{grid, hyp.at("box"), hyp.at("dfl"), hyp.at("cls"), iou, grid.images, is_rotated};
  op.reg_max = forward.reg_max;
  op.has_direct_angles = forward.extras.is_direct;
  if (is_rotated) op.angle = hyp.at("angle");
  if (forward.share.is_synchronized) {
    weight_sum = emit(AllReduce{}, {weight_sum});
    op.images = forward.share.all_images;
  }
  Values logits = maps.outputs;
  for (int level = 0; settings.has_unlabelled && level < grid.level_count; ++level) {
    logits[level] =
        emit(HideUnlabelled{grid.classes, grid.first_cell(level)},
             {logits[level], targets.unlabelled(logits[level], grid.classes), assigned_gt, targets.rows});
  }
  Values operands = joined({labels, {assigned_gt, weights, weight_sum}, maps.box_outputs, logits, angles});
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
  // Folding drops the other branch, since nothing reads it.
  const HeadMaps& maps = forward.is_nms_free ? forward.one_to_one.value() : forward;
  const Value distances = emit(DflDecode{forward.grid, forward.reg_max}, maps.box_outputs);
  const PointExtras& extras = forward.extras;
  PredictionLayout layout{forward.grid.classes};
  layout.is_nms_free = forward.is_nms_free;
  if (extras.width > 0) layout.extras.push_back({extras_name(extras.kind), extras.width});
  const Values operands = joined({{distances}, maps.extra_outputs, maps.outputs});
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
  if (yaml.has("reg_max")) file.reg_max = yaml.integer(yaml.at("reg_max"), "'reg_max'", 1, highest_reg_max);
  const bool is_yolov10 = file.layers.back().module == "v10Detect";
  file.has_one_to_one = is_yolov10;
  if (yaml.has("end2end") && yaml.at("end2end").Scalar() != "None") {
    const std::optional<bool> flag = parse_flag(yaml.at("end2end").Scalar());
    require(flag.has_value(), "{}: 'end2end' must be True or False", yaml.where(yaml.at("end2end")));
    file.has_one_to_one = *flag;
  }
  require(!is_yolov10 || (file.has_one_to_one && file.reg_max == default_reg_max),
          "{}: v10Detect always has 'end2end: True' and 'reg_max: {}'; to change those, use Detect",
          file.layers.back().where, default_reg_max);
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
