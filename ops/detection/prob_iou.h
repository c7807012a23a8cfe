// ProbIoU (arXiv:2106.06072): the overlap of two rotated boxes, each taken as the Gaussian with its mean and
// covariance. Unlike the true IoU, it is smooth and needs no clipping of polygons. V is float, double or a
// Dual.
//
//   const TurnedBox<float> box{{x, y, width, height}, Rotation<float>::by(angle)};
//   const float overlap = prob_iou(Gaussian<float>(box), Gaussian<float>(other));
#pragma once

#include "ops/detection/box.h"

namespace yoke {

template <class T>
YOKE_HD T square_root(T x) {
  return std::sqrt(x);
}
template <class T>
YOKE_HD Dual<T> square_root(const Dual<T>& x) {
  const T root = std::sqrt(x.value);
  return Dual<T>::chain(root, x, T(0.5) / root);
}

template <class T>
YOKE_HD T logarithm(T x) {
  return std::log(x);
}
template <class T>
YOKE_HD Dual<T> logarithm(const Dual<T>& x) {
  return Dual<T>::chain(std::log(x.value), x, 1 / x.value);
}

/// A turn from the x axis towards the y axis.
template <class V>
struct Rotation {
  V cosine, sine;

  YOKE_HD static Rotation by(V radians) { return {std::cos(radians), std::sin(radians)}; }
};

/// A box that is turned about its centre.
template <class V>
struct TurnedBox {
  Box<V> box;
  Rotation<V> rotation;
};

template <class V>
struct Gaussian {
  V x, y;
  /// The covariance matrix, and the square root of its determinant.
  V xx, yy, xy, spread;

  /// Of points that are spread evenly over the box. `added_variance` goes to both of the box's axes.
  YOKE_HD explicit Gaussian(const TurnedBox<V>& turned, const V& added_variance = V(0))
      : Gaussian(turned, turned.box.width * turned.box.width / V(12) + added_variance,
                 turned.box.height * turned.box.height / V(12) + added_variance) {}

 private:
  YOKE_HD Gaussian(const TurnedBox<V>& turned, const V& along, const V& across)
      : x(turned.box.x),
        y(turned.box.y),
        xx(across + (along - across) * turned.rotation.cosine * turned.rotation.cosine),
        yy(across + (along - across) * turned.rotation.sine * turned.rotation.sine),
        xy((along - across) * turned.rotation.cosine * turned.rotation.sine),
        spread(square_root(along * across)) {}
};

constexpr double prob_iou_epsilon = 1e-7;

/// The Bhattacharyya distance, which is never negative but for rounding.
template <class V>
YOKE_HD V bhattacharyya(const Gaussian<V>& a, const Gaussian<V>& b) {
  const V epsilon(prob_iou_epsilon);
  const V xx = a.xx + b.xx;
  const V yy = a.yy + b.yy;
  const V xy = a.xy + b.xy;
  // Rounding can make that of two thin, parallel boxes negative.
  const V determinant = std::max(xx * yy - xy * xy, V(0));
  const V dx = a.x - b.x;
  const V dy = a.y - b.y;
  const V by_place = (yy * dx * dx + xx * dy * dy - V(2) * xy * dx * dy) / (determinant + epsilon);
  const V by_shape = logarithm(determinant / (V(4) * a.spread * b.spread + epsilon) + epsilon);
  return V(0.25) * by_place + V(0.5) * by_shape;
}

/// One minus the Hellinger distance. It is about 1 for equal boxes, and about 0 for distant ones.
template <class V>
YOKE_HD V prob_iou(const Gaussian<V>& a, const Gaussian<V>& b) {
  const V epsilon(prob_iou_epsilon);
  const V distance = std::min(std::max(bhattacharyya(a, b), epsilon), V(100));
  return V(1) - square_root(V(1) - exponential(V(0) - distance) + epsilon);
}

}  // namespace yoke
