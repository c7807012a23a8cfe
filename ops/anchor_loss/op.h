#pragma once

#include "engine/graph.h"
#include "ops/detection/box.h"
#include "ops/detection/grid.h"
#include "ops/detection/iou_kind.h"

namespace yoke {

/// The positions of the inputs of the ops below. The last three are AnchorLossGrad's alone.
struct AnchorLossInputs : LabelInputs {
  enum { matches = starts + 1, match_counts, first_match, next_match, dtotal };
};

struct LossWeights {
  double box = 0.05, objectness = 1, classes = 0.5;
  /// The weight of a positive in the two cross-entropies: PyTorch's `pos_weight`.
  double positive_objectness = 1, positive_class = 1;
  /// Zero for plain cross-entropy.
  double focal_gamma = 0;
  double label_smoothing = 0;
  /// Each level's weight in the objectness loss.
  std::array<double, AnchorGrid::max_levels> balance{};
  IouKind overlap{};
};

/// (anchors, targets, starts, matches) -> how many matches each level has.
struct CountMatches {
  static constexpr auto name = "count_matches";
  static constexpr OpTraits traits{.stops_gradient = true};
  AnchorGrid grid;

  Types infer(const Types& inputs) const;
};

/// (anchors, targets, starts, matches, match_counts, heads...) -> (total, terms, first_match, next_match)
///
/// `terms` holds the weighted box, objectness and class losses, and `total` their sum times the number of
/// images. Only `total` has a gradient. The last two are a linked list of each cell's matches.
/// A cell's objectness target is the IoU of its last match.
///
/// If it `skips_unlabelled`, the heads come after one more input for each level, which
/// ops/detection/class_bits.h describes. A match then has no class loss for the other classes that are
/// unlabelled at its cell. An unmatched cell there may hold an object of those, so its objectness has no
/// target. Instead, the objectness loss takes the cell's best score for a labelled class to be 0.
struct AnchorLoss {
  static constexpr auto name = "anchor_loss";
  static constexpr size_t first_map = 5;
  using In = AnchorLossInputs;
  struct Out {
    enum { total, terms, first_match, next_match };
  };
  AnchorGrid grid;
  LossWeights weights;
  /// The images that `match_counts` covers, which may include other ranks'. Zero for this graph's own.
  int counted_images = 0;
  bool skips_unlabelled = false;

  int unlabelled_inputs() const { return skips_unlabelled ? grid.level_count : 0; }
  int images() const { return counted_images > 0 ? counted_images : grid.images; }
  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
};

/// (anchors, targets, starts, matches, match_counts, first_match, next_match, dtotal, maps...) -> dheads...
///
/// The maps are the loss's last inputs: any unlabelled classes, and the heads.
struct AnchorLossGrad {
  static constexpr auto name = "anchor_loss_grad";
  static constexpr size_t first_map = 8;
  AnchorLoss loss;

  Types infer(const Types& inputs) const;
};

}  // namespace yoke
