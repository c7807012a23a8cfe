// Automatic anchors: whether a model's anchors suit a dataset's boxes, and finding better ones.
#pragma once

#include "graph/head.h"

namespace yoke {

/// How well anchors cover boxes. A box matches an anchor if neither side differs from the anchor's by a
/// factor of `ratio` or more.
struct AnchorFit {
  /// The fraction of the boxes that match an anchor, and the mean number of anchors that a box matches.
  double recall = 0, anchors_per_box = 0;

  /// `anchors` has widths and heights in turn.
  AnchorFit(std::span<const BoxSize> sizes, const std::vector<std::vector<double>>& anchors, double ratio);
};

/// Puts a run's anchors into `state`: those of its starting weights if it keeps their classes, and otherwise
/// the model file's, or new ones if those match no more than 98% of the boxes and better ones can be found.
void choose_anchors(const FitRequest& request, StateDict& state);

/// Tells the user how well the anchors of `weights`, or else of the model file, match the boxes.
std::map<std::string, double> review_anchors(const Model& model, double ratio, std::span<const BoxSize> sizes,
                                             const StateDict* weights);

}  // namespace yoke
