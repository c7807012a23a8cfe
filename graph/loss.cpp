#include "graph/loss.h"

#include "ops/anchor_decode/op.h"
#include "ops/anchor_match/op.h"
#include "ops/arithmetic/op.h"
#include "ops/dfl_loss/op.h"
#include "ops/point_decode/op.h"
#include "ops/sim_ota/op.h"
#include "ops/task_align/op.h"

namespace yoke {
namespace {

constexpr double auxiliary_share = 0.25;

Values joined(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

LossWeights weights_for(const Forward& forward, const Dialect& dialect, LossWeights weights, double share) {
  weights.overlap.epsilons = dialect.epsilons;
  const int levels = forward.grid.level_count;
  weights.balance = {4, 1, 0.25, 0.06, 0.02, 0.02, 0.02, 0.02};
  if (dialect.has_yolov4_gains) {
    weights.balance = {4, 1, 0.4, 0.1};
    if (levels >= 5) weights.balance = {4, 1, 0.5, 0.4, 0.1, 0.1, 0.1, 0.1};
    share *= 3.0 / levels;
    if (levels >= 4) weights.objectness *= 1.4;
  }
  if (levels == 3) weights.balance[2] = 0.4;
  weights.box *= share;
  weights.objectness *= share;
  weights.classes *= share;
  return weights;
}

DetectionLoss dfl_detection_loss(const Forward& forward, const Dialect& dialect, const LossSettings& settings,
                                 const Values& boxes) {
  Graph& graph = *boxes[0].graph;
  const Values labels = joined({emit(DflDecode{forward.grid}, forward.box_heads)}, boxes);
  Values assignment = graph.add(TaskAlign{forward.grid, dialect.epsilons, dialect.min_side_level},
                                joined(labels, forward.heads));
  DflDetectionLoss loss{forward.grid,
                        settings.weights.box,
                        settings.distribution,
                        settings.weights.classes,
                        {settings.weights.overlap.variant, dialect.epsilons},
                        forward.grid.images};
  if (forward.share.is_synchronized) {
    assignment[2] = emit(AllReduce{}, {assignment[2]});
    loss.images = forward.share.all_images;
  }
  const Values result =
      graph.add(loss, joined(joined(labels, assignment), joined(forward.box_heads, forward.heads)));
  return {result[0], result[1], assignment[0], {}, assignment[1]};
}

}  // namespace

DetectionLoss detection_loss(const Forward& forward, const Dialect& dialect, const LossSettings& settings,
                             int64_t max_boxes) {
  Graph& graph = *forward.heads.at(0).graph;
  graph.set_label("loss");
  const AnchorGrid& grid = forward.grid;
  const Values boxes{graph.input("targets", {real_of(forward.heads[0].type().dtype),
                                             {std::max<int64_t>(max_boxes, 1), target_columns}}),
                     graph.input("starts", {DType::i32, {grid.images + 1}})};
  if (!forward.anchors) return dfl_detection_loss(forward, dialect, settings, boxes);
  const bool has_auxiliary = !forward.auxiliary_heads.empty();
  const Values labels = joined({forward.anchors}, boxes);

  // The main heads' predictions decide both assignments.
  const auto assign = [&](double reach) {
    const Value candidates =
        emit(MatchAnchors{grid, settings.anchor_ratio, reach, dialect.repeats_on_grid_lines}, labels);
    if (!settings.sim_ota && !has_auxiliary) return candidates;
    const SimOta auction{grid, forward.image_height, forward.image_width, has_auxiliary ? 20 : 10};
    return emit(auction, joined(joined(labels, {candidates}), forward.heads));
  };
  const auto score = [&](const Values& heads, Value matches, double share) {
    Value counts = emit(CountMatches{grid}, joined(labels, {matches}));
    AnchorLoss loss{grid, weights_for(forward, dialect, settings.weights, share)};
    if (forward.share.is_synchronized) {
      counts = emit(AllReduce{}, {counts});
      loss.counted_images = forward.share.all_images;
    }
    return graph.add(loss, joined(joined(labels, {matches, counts}), heads));
  };

  const Value matches = assign(0.5);
  const Values main = score(forward.heads, matches, 1);
  if (!has_auxiliary) return {main[0], main[1], matches, {}};
  const Value auxiliary_matches = assign(1);
  const Values auxiliary = score(forward.auxiliary_heads, auxiliary_matches, auxiliary_share);
  return {main[0] + auxiliary[0], main[1] + auxiliary[1], matches, auxiliary_matches};
}

Value decode_predictions(const Forward& forward) {
  if (!forward.anchors) {
    return emit(DecodePoints{forward.grid},
                joined({emit(DflDecode{forward.grid}, forward.box_heads)}, forward.heads));
  }
  return emit(DecodeAnchors{forward.grid}, joined({forward.anchors}, forward.heads));
}

}  // namespace yoke
