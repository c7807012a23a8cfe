#pragma once

namespace yoke {

/// What each point of an anchor-free head predicts beside its box and its classes, in the branch `cv4`.
struct PointExtras {
  enum class Kind {
    none,
    /// Values that are used as they are, such as the coefficients of a mask.
    coefficients,
    /// The x and y of each keypoint, which is at `(2 * value + cell) * stride`, and possibly the logit of its
    /// visibility.
    keypoints,
    /// One logit, which stands for an angle from -pi/4 to 3 pi/4. The box's sides are then measured along
    /// axes that are turned by that angle.
    angle,
  };

  Kind kind = Kind::none;
  /// The number of values. In 16 bits, the branch's maps may have unused channels after those.
  int width = 0;
  /// 2, or 3 if keypoints have a visibility.
  int values_per_keypoint = 3;
  /// YOLO26's coding: a keypoint is at `(value + cell + 0.5) * stride`, and an angle is the value itself.
  bool is_direct = false;
};

}  // namespace yoke
