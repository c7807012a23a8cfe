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
  rotated_box,
  /// The image has no objects, but a class: that of its folder. It is kept as a box that covers the image.
  image_class
};

}  // namespace yoke
