// What differs between upright and rotated boxes in the anchor-free assigner and loss. Each of those kernels
// is written once, for a type `Boxes` that is one of these two.
//
// A rotated node's last inputs are a head of angle logits for each level, and `rotations` [capacity, 2]: the
// cosine and sine of each target's angle.
#pragma once

#include "ops/detection/iou.h"
#include "ops/detection/points.h"
#include "ops/detection/prob_iou.h"
#include "ops/detection/views.h"

namespace yoke {

template <class T>
struct Point {
  T x, y;
};

/// A point's distances to the left, top, right and bottom, as variables of a Dual.
template <class T>
YOKE_HD std::array<Dual<T>, 4> side_variables(const T* sides) {
  using D = Dual<T>;
  return {D::variable(sides[0], 0), D::variable(sides[1], 1), D::variable(sides[2], 2),
          D::variable(sides[3], 3)};
}

template <class V, class T>
YOKE_HD Box<V> scaled_box(const Box<T>& box, T factor) {
  return {box.x * factor, box.y * factor, box.width * factor, box.height * factor};
}

template <class S>
struct UprightBoxes {
  using T = Real<S>;
  using Cell = AnchorGrid::Cell;
  /// The type in which the assigner ranks points.
  using Alignment = T;
  static constexpr bool has_angles = false;

  /// An empty struct would leave bytes of the stack in a kernel's arguments, which the CUDA shim searches for
  /// host pointers.
  int64_t filler = 0;

  /// Whether the assigner may give a target the points of a level.
  YOKE_HD bool allows_level(int /*target*/, int /*level*/) const { return true; }
  /// Where a point would be if the target, whose box is `box`, were turned upright with it.
  YOKE_HD Point<T> unturned(int /*target*/, const Box<T>& /*box*/, Point<T> point) const { return point; }
  /// The upright box around a target.
  YOKE_HD Box<T> bounds(int /*target*/, const Box<T>& box) const { return box; }

  /// The assigner's measure, in pixels. The point's predicted `sides` are in cells of `stride` pixels.
  YOKE_HD T assigner_iou(int /*target*/, const Box<T>& box, const Cell& cell, const T* sides, T stride,
                         const IouEpsilons& epsilons) const {
    const Box<T> predicted = box_around(cell, sides[0], sides[1], sides[2], sides[3]);
    return CompleteIou::of(box, scaled_box<T>(predicted, stride), epsilons);
  }
  /// The loss's measure, in cells.
  template <class V>
  YOKE_HD V loss_iou(int /*target*/, const Box<T>& box, const Cell& cell, const V* sides,
                     const IouKind& kind) const {
    return measure(kind, box_around(cell, sides[0], sides[1], sides[2], sides[3]), scaled_box<V>(box, T(1)));
  }
};

template <class S>
struct RotatedBoxes {
  using T = Real<S>;
  using Cell = AnchorGrid::Cell;
  using Alignment = T;
  static constexpr bool has_angles = true;
  /// In square cells. It bounds the gradient of a box that is much smaller than a cell.
  static constexpr double added_variance = 0.01;

  Heads<const S> logits;
  Rows<const T> rotations;
  /// As in PointExtras. It fills a word, like `UprightBoxes::filler`.
  int64_t is_direct;

  /// `later_inputs` counts the node's inputs that follow the rotations.
  RotatedBoxes(const Launch& launch, const AnchorGrid& grid, bool direct_angles, size_t later_inputs = 0)
      : logits(input_heads<S>(launch, grid, launch.input_count() - later_inputs - 1 - grid.level_count)),
        rotations(launch.in<T>(launch.input_count() - later_inputs - 1)),
        is_direct(direct_angles ? 1 : 0) {}

  YOKE_HD Rotation<T> rotation_of(int target) const { return {rotations[target][0], rotations[target][1]}; }
  YOKE_HD Rotation<T> rotation_at(const Cell& cell) const {
    return Rotation<T>::by(decode_angle(static_cast<T>(*logits[cell]), is_direct != 0));
  }
  /// The same, as a function of the cell's logit, which is variable 0.
  YOKE_HD Rotation<Dual<T>> variable_rotation_at(const Cell& cell) const {
    using D = Dual<T>;
    const D angle = decode_angle(D::variable(static_cast<T>(*logits[cell]), 0), is_direct != 0);
    const Rotation<T> at = Rotation<T>::by(angle.value);
    return {D::chain(at.cosine, angle, -at.sine), D::chain(at.sine, angle, at.cosine)};
  }

  YOKE_HD bool allows_level(int /*target*/, int /*level*/) const { return true; }
  YOKE_HD Point<T> unturned(int target, const Box<T>& box, Point<T> point) const {
    const Rotation<T> turn = rotation_of(target);
    const T x = point.x - box.x;
    const T y = point.y - box.y;
    return {box.x + (x * turn.cosine + y * turn.sine), box.y + (y * turn.cosine - x * turn.sine)};
  }
  YOKE_HD Box<T> bounds(int target, const Box<T>& box) const {
    const T cosine = std::abs(rotation_of(target).cosine);
    const T sine = std::abs(rotation_of(target).sine);
    return {box.x, box.y, box.width * cosine + box.height * sine, box.width * sine + box.height * cosine};
  }

  YOKE_HD T assigner_iou(int target, const Box<T>& box, const Cell& cell, const T* sides, T stride,
                         const IouEpsilons& /*epsilons*/) const {
    const Rotation<T> turn = rotation_at(cell);
    const Box<T> predicted = box_around(cell, sides[0], sides[1], sides[2], sides[3], turn.cosine, turn.sine);
    return prob_iou(Gaussian<T>({box, rotation_of(target)}),
                    Gaussian<T>({scaled_box<T>(predicted, stride), turn}));
  }
  template <class V>
  YOKE_HD V loss_iou(int target, const Box<T>& box, const Cell& cell, const V* sides,
                     const IouKind& /*kind*/) const {
    const Rotation<T> turn = rotation_at(cell);
    return loss_iou(target, box, cell, sides, Rotation<V>{turn.cosine, turn.sine});
  }
  template <class V>
  YOKE_HD V loss_iou(int target, const Box<T>& box, const Cell& cell, const V* sides,
                     const Rotation<V>& turn) const {
    const Rotation<T> wanted = rotation_of(target);
    const TurnedBox<V> truth{scaled_box<V>(box, T(1)), {wanted.cosine, wanted.sine}};
    const Box<V> predicted = box_around(cell, sides[0], sides[1], sides[2], sides[3], turn.cosine, turn.sine);
    const V added(static_cast<T>(added_variance));
    return prob_iou(Gaussian<V>({predicted, turn}, added), Gaussian<V>(truth, added));
  }

  /// sin^2 of twice the error. It counts most for a square target, whose Gaussian has no direction.
  template <class V>
  YOKE_HD V angle_loss(int target, const Box<T>& box, const Rotation<V>& turn) const {
    const Rotation<T> wanted = rotation_of(target);
    const V sine = turn.sine * V(wanted.cosine) - turn.cosine * V(wanted.sine);
    const V cosine = turn.cosine * V(wanted.cosine) + turn.sine * V(wanted.sine);
    const T squareness = std::exp(-square(std::log(box.width / box.height)) / 9);
    return square(V(2) * sine * cosine) * V(squareness);
  }
};

}  // namespace yoke
