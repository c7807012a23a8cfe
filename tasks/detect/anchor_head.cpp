#include "tasks/detect/anchor_head.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/model.h"
#include "ops/anchor_decode/op.h"
#include "ops/anchor_loss/op.h"
#include "ops/anchor_match/op.h"
#include "ops/arithmetic/op.h"
#include "ops/sim_ota/op.h"
#include "tasks/detect/anchor_fitting.h"
#include "tasks/detect/head_hyperparameters.h"

namespace yoke {
namespace {

/// What the auxiliary heads' loss counts for beside the main heads'.
constexpr double auxiliary_gain = 0.25;
constexpr int max_anchors_per_level = 32;

/// The hyperparameters are for 3 levels, 80 classes and 640 pixels, so the gains are scaled from there.
LossWeights scaled_weights(const AnchorStyle& style, const AnchorGrid& grid, const LossSettings& settings) {
  const HeadSettings& hyp = settings.hyperparameters;
  const double per_level = style.has_yolov4_gains ? 1 : 3.0 / grid.level_count;
  const double side = style.has_yolov4_gains ? 1 : settings.image_size / 640.0;
  return {.box = hyp.at("box") * per_level,
          .objectness = hyp.at("obj") * (side * side) * per_level,
          .classes = hyp.at("cls") * grid.classes / 80 * per_level,
          .positive_objectness = hyp.at("obj_pw"),
          .positive_class = hyp.at("cls_pw"),
          .focal_gamma = hyp.at("fl_gamma"),
          .label_smoothing = hyp.at("label_smoothing"),
          .overlap = {static_cast<size_t>(hyp.at("iou_loss")), style.epsilons}};
}

/// `weights` with each level's weight in the objectness loss, and with all three gains multiplied by `gain`.
LossWeights balanced(LossWeights weights, const AnchorStyle& style, int levels, double gain) {
  weights.balance = {4, 1, 0.25, 0.06, 0.02, 0.02, 0.02, 0.02};
  if (style.has_yolov4_gains) {
    weights.balance = {4, 1, 0.4, 0.1};
    if (levels >= 5) weights.balance = {4, 1, 0.5, 0.4, 0.1, 0.1, 0.1, 0.1};
    gain *= 3.0 / levels;
    if (levels >= 4) weights.objectness *= 1.4;
  }
  if (levels == 3) weights.balance[2] = 0.4;
  weights.box *= gain;
  weights.objectness *= gain;
  weights.classes *= gain;
  return weights;
}

std::vector<std::vector<double>> read_anchor_list(const YamlFile& yaml) {
  std::vector<std::vector<double>> anchors;
  for (const YAML::Node& level :
       checked_list(yaml, yaml.at("anchors"), "'anchors'", 1, AnchorGrid::max_levels)) {
    std::vector<double>& sides = anchors.emplace_back();
    for (const YAML::Node& side :
         checked_list(yaml, level, "a level's anchors", 2, size_t{2} * max_anchors_per_level)) {
      sides.push_back(yaml.number(side, "an anchor's side", 0.001, 100000));
    }
    require(sides.size() % 2 == 0 && sides.size() == anchors.front().size(),
            "{}: every level needs the same number of width, height pairs", yaml.where(level));
  }
  return anchors;
}

/// Gives each level `count` anchors that still have to be fitted.
void use_placeholder_anchors(ModelFile& file, int count) {
  const LayerSpec& head = file.layers.back();
  const size_t levels = head.from.size() / (head.module == "IAuxDetect" ? 2 : 1);
  require(levels >= 1 && levels <= AnchorGrid::max_levels, "{}: a head has from 1 to {} levels", head.where,
          AnchorGrid::max_levels);
  // Upstream's placeholders count up from zero too, so a zero side marks them in its weights as in ours.
  std::vector<double> sides(size_t{2} * count);
  std::iota(sides.begin(), sides.end(), 0);
  file.anchors.assign(levels, sides);
  file.has_placeholder_anchors = true;
}

}  // namespace

AnchorHead::AnchorHead(const Dialect& dialect, const AnchorStyle& style)
    : style_(style),
      hyperparameters_(detection_hyperparameters(dialect, {{"box", {0.02, 0.2}},
                                                           {"obj", {0.2, 4}},
                                                           {"cls", {0.2, 4}},
                                                           {"obj_pw", {0.5, 2}},
                                                           {"cls_pw", {0.5, 2}},
                                                           {"anchor_t", {2, 8}}})) {}

std::vector<LossTerm> AnchorHead::loss_terms() const {
  return {{"box", "Box loss"}, {"obj", "Objectness loss"}, {"cls", "Class loss"}};
}

Loss AnchorHead::loss(const Forward& forward, const Targets& targets, const LossSettings& settings) const {
  Graph& graph = *targets.rows.graph;
  const AnchorGrid& grid = forward.grid;
  const Values labels{forward.anchors, targets.rows, targets.starts};
  const bool has_auxiliary = !forward.auxiliary_outputs.empty();
  // Plain matching does not depend on the predictions, so validation losses can be compared between epochs.
  const bool asks_for_sim_ota =
      style_.offers_sim_ota && settings.hyperparameters.at("loss_ota") != 0 && !settings.is_validation;

  // `reach` is how far from a target's centre a cell may lie. The main heads' predictions decide the
  // auxiliary heads' assignment too.
  const auto assign = [&](double reach) {
    const MatchAnchors matching{grid, settings.hyperparameters.at("anchor_t"), reach,
                                style_.repeats_on_grid_lines};
    const Value candidates = emit(matching, labels);
    if (!asks_for_sim_ota && !has_auxiliary) return candidates;
    const SimOta assigner{grid, forward.image_height, forward.image_width, has_auxiliary ? 20 : 10};
    return emit(assigner, joined({labels, {candidates}, forward.outputs}));
  };
  const LossWeights weights = scaled_weights(style_, grid, settings);
  const auto loss_of = [&](const Values& heads, Value matches, double gain) {
    Value counts = emit(CountMatches{grid}, joined({labels, {matches}}));
    AnchorLoss op{grid, balanced(weights, style_, grid.level_count, gain)};
    if (forward.share.is_synchronized) {
      counts = emit(AllReduce{}, {counts});
      op.counted_images = forward.share.all_images;
    }
    op.skips_unlabelled = settings.has_unlabelled;
    Values unlabelled;
    for (size_t level = 0; op.skips_unlabelled && level < heads.size(); ++level)
      unlabelled.push_back(targets.unlabelled(heads[level], grid.classes));
    const Values outputs = graph.add(op, joined({labels, {matches, counts}, unlabelled, heads}));
    return Loss{outputs[AnchorLoss::Out::total], outputs[AnchorLoss::Out::terms]};
  };

  const Value matches = assign(0.5);
  const Loss main = loss_of(forward.outputs, matches, 1);
  if (!has_auxiliary) return {main.total, main.terms, {{"matches", matches}}};
  const Value auxiliary_matches = assign(1);
  const Loss auxiliary = loss_of(forward.auxiliary_outputs, auxiliary_matches, auxiliary_gain);
  return {main.total + auxiliary.total,
          main.terms + auxiliary.terms,
          {{"matches", matches}, {"aux_matches", auxiliary_matches}}};
}

Predictions AnchorHead::decode(const Forward& forward) const {
  using enum PredictionLayout::Scoring;
  const int classes = forward.grid.classes;
  return {emit(DecodeAnchors{forward.grid}, joined({{forward.anchors}, forward.outputs})),
          {.classes = classes,
           .scoring = classes == 1 && style_.one_class_scores_objectness ? confidence_only : conditional,
           .augment_drops_levels = style_.augment_drops_levels}};
}

// A run's own hyp.yaml lists every key: `dfl` at its default here, and `anchor_t` as 0 for a DFL head.
void AnchorHead::check_given(const HeadSettings& given, const std::string& source) const {
  const bool sets_dfl =
      given.contains("dfl") && (!given.contains("obj") || given.at("dfl") != default_settings().at("dfl"));
  const bool is_from_dfl_run =
      given.contains("dfl") && given.contains("anchor_t") && given.at("anchor_t") == 0;
  require(!sets_dfl && !is_from_dfl_run,
          "{}: `dfl` is for Ultralytics' models, whose loss gains are on another scale, and this model has "
          "anchors. Start from its own family's hyperparameters, or take out the loss keys",
          source);
}

void AnchorHead::configure(ModelFile& file, const HeadSettings& hyperparameters) const {
  const auto count = static_cast<int>(std::lrint(hyperparameters.at("anchors")));
  if (count > 0 && style_.stores_anchors) use_placeholder_anchors(file, count);
}

void AnchorHead::fit_to_data(const FitRequest& request, StateDict& state) const {
  choose_anchors(request, state);
}

std::map<std::string, double> AnchorHead::review_data(const Model& model, const HeadSettings& hyperparameters,
                                                      std::span<const BoxSize> box_sizes,
                                                      const StateDict* weights) const {
  return review_anchors(model, hyperparameters.at("anchor_t"), box_sizes, weights);
}

void AnchorHead::read_model_keys(const YamlFile& yaml, ModelFile& file) const {
  if (yaml.at("anchors").IsScalar()) {
    const double count = yaml.number(yaml.at("anchors"), "'anchors'", 1, max_anchors_per_level);
    use_placeholder_anchors(file, static_cast<int>(std::lrint(count)));
  } else {
    file.anchors = read_anchor_list(yaml);
  }
  require(!yaml.has("class_branch_width"), "{}: only an anchor-free head has a class_branch_width",
          file.source.name);
}

int AnchorHead::output_channels(const ModelFile& file, int classes) const {
  return file.anchors_per_level() * (first_class_logit + classes);
}

}  // namespace yoke
