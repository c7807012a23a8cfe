#pragma once

namespace yoke {

/// What a task needs of each labelled object, beside its class.
enum class LabelKind {
  /// Any label will do, since the others imply a box.
  box,
  polygon,
  /// A box, and the keypoints that `kpt_shape` counts.
  keypoints,
  /// It is kept as a polygon of its corners.
  rotated_box
};

}  // namespace yoke
