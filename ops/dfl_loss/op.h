#pragma once

#include "engine/graph.h"
#include "ops/detection/iou_kind.h"

namespace yoke {

/// (distances, targets, starts, assigned_gt, weights, weight_sum, box heads..., class heads...)
///     -> (total, terms)
///
/// `terms` holds the weighted box, distribution focal (arXiv:2006.04388) and class losses, each over the
/// weight sum, and `total` their sum times the number of images. Only `total` has a gradient.
///
/// If `reg_max` is 1, there are no distributions. The second term is then the mean absolute error of the four
/// distances, as fractions of the image's width or height.
///
/// For rotated boxes, the inputs end with those that ops/detection/point_boxes.h describes. The box loss is
/// then by ProbIoU, and the loss of the angles is a fourth term.
///
/// If it `weighs_classes`, one more input comes last: [class], what each class's loss is multiplied by.
struct DflDetectionLoss {
  static constexpr auto name = "dfl_detection_loss";
  static constexpr size_t first_head = 6;
  struct In : LabelInputs {
    enum { assigned_gt = starts + 1, weights, weight_sum };
  };
  struct Out {
    enum { total, terms };
  };
  AnchorGrid grid;
  double box = 7.5, distribution = 1.5, classes = 0.5;
  IouKind overlap{};
  /// The images that the weight sum covers, which may include other ranks'.
  int images = 1;
  bool is_rotated = false;
  double angle = 1;
  bool weighs_classes = false;
  /// As `PointExtras::is_direct`.
  bool has_direct_angles = false;
  int reg_max = 16;

  /// The inputs that have a gradient.
  int head_count() const { return (is_rotated ? 3 : 2) * grid.level_count; }
  size_t input_count() const {
    return first_head + head_count() + (is_rotated ? 1 : 0) + (weighs_classes ? 1 : 0);
  }
  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
};

/// (DflDetectionLoss's inputs..., dtotal) -> dheads...
struct DflDetectionLossGrad {
  static constexpr auto name = "dfl_detection_loss_grad";
  DflDetectionLoss loss;

  Types infer(const Types& inputs) const;
};

}  // namespace yoke
