// The geometry of anchor-free heads.
//
// Their grid has one anchor, so a cell is a point. Each level has two heads: `reg_max` logits for the
// distance to each of a box's left, top, right and bottom, and one logit for each class, which may be
// followed by unused ones. If `reg_max` is 1, that one value is the distance, and may be negative.
#pragma once

#include "engine/op.h"
#include "ops/detection/box.h"

namespace yoke {

constexpr int highest_reg_max = 64;

/// Checks that `inputs` has a head of `channels` or more for each level, from position `first` on.
void require_point_heads(const AnchorGrid& grid, const Types& inputs, size_t first, int64_t channels);
/// Checks that `inputs` starts with distances [cell, 4], targets and starts.
void require_point_labels(const AnchorGrid& grid, const Types& inputs);
/// Checks that `inputs` ends with a head of angles for each level, and the rotations of the targets.
void require_angles(const AnchorGrid& grid, const Types& inputs);

/// The box whose four sides are at these distances from a point. The unit is a cell of the point's level.
template <class V>
YOKE_HD Box<V> box_around(const AnchorGrid::Cell& cell, const V& left, const V& top, const V& right,
                          const V& bottom) {
  return {V(cell.x + 0.5) + (right - left) * V(0.5), V(cell.y + 0.5) + (bottom - top) * V(0.5), left + right,
          top + bottom};
}

/// The same for distances along axes that are turned by an angle. The result is to be turned about its centre
/// by that angle.
template <class V>
YOKE_HD Box<V> box_around(const AnchorGrid::Cell& cell, const V& left, const V& top, const V& right,
                          const V& bottom, const V& cosine, const V& sine) {
  const V along = (right - left) * V(0.5);
  const V across = (bottom - top) * V(0.5);
  return {V(cell.x + 0.5) + (along * cosine - across * sine),
          V(cell.y + 0.5) + (along * sine + across * cosine), left + right, top + bottom};
}

/// The angle in radians that a head's value stands for; see `PointExtras::is_direct`.
template <class V>
YOKE_HD V decode_angle(const V& value, bool is_direct) {
  return is_direct ? value : (sigmoid(value) - V(0.25)) * V(std::numbers::pi);
}

/// One coordinate of a keypoint in cells, from a head's value at that `position` along the same axis.
template <class T>
YOKE_HD T decode_keypoint(T value, int position, bool is_direct) {
  return (is_direct ? value + T(0.5) : 2 * value) + static_cast<T>(position);
}

}  // namespace yoke
