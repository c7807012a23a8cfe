#include "graph/loss.h"

#include "ops/anchor_decode/op.h"
#include "ops/anchor_match/op.h"
#include "ops/arithmetic/op.h"
#include "ops/sim_ota/op.h"

namespace yoke {
namespace {

constexpr double auxiliary_share = 0.25;

Values joined(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

LossWeights weights_for(const Forward& forward, const Dialect& dialect, LossWeights weights, double share) {
  weights.epsilons = dialect.epsilons;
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

}  // namespace

DetectionLoss detection_loss(const Forward& forward, const Dialect& dialect, const LossSettings& settings,
                             int64_t max_boxes) {
  Graph& graph = *forward.anchors.graph;
  graph.set_label("loss");
  const AnchorGrid& grid = forward.grid;
  const bool has_auxiliary = !forward.auxiliary_heads.empty();
  const Values labels{forward.anchors,
                      graph.input("targets", {forward.anchors.type().dtype,
                                              {std::max<int64_t>(max_boxes, 1), target_columns}}),
                      graph.input("starts", {DType::i32, {grid.images + 1}})};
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
      counts = emit(SumOverRanks{}, {counts});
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
  return emit(DecodeAnchors{forward.grid}, joined({forward.anchors}, forward.heads));
}

}  // namespace yoke
