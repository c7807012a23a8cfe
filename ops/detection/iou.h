// The variants of IoU that a box loss can use. V is float, double or a Dual, which differentiates them.
#pragma once

#include <numbers>
#include <tuple>

#include "ops/detection/box.h"
#include "ops/detection/iou_kind.h"

namespace yoke {

/// The quantities that most variants are built from.
template <class V>
struct BoxPair {
  /// The area of the union, and the plain IoU.
  V united, iou;
  /// The sides of the smallest box that encloses both.
  V width, height;
  V epsilon;

  YOKE_HD BoxPair(const Box<V>& a, const Box<V>& b, const IouEpsilons& epsilons)
      : united(a.width * (a.height + V(epsilons.height)) + b.width * (b.height + V(epsilons.height)) -
               intersection(a, b) + V(epsilons.general)),
        iou(intersection(a, b) / united),
        width(std::max(a.right(), b.right()) - std::min(a.left(), b.left())),
        height(std::max(a.bottom(), b.bottom()) - std::min(a.top(), b.top())),
        epsilon(epsilons.general) {}
};

template <class V>
YOKE_HD V square(const V& v) {
  return v * v;
}

/// GIoU (arXiv:1902.09630)
struct GeneralizedIou {
  static constexpr auto name = "giou";
  template <class V>
  YOKE_HD static V of(const Box<V>& a, const Box<V>& b, const IouEpsilons& epsilons) {
    const BoxPair<V> pair(a, b, epsilons);
    const V hull = pair.width * pair.height + pair.epsilon;
    return pair.iou - (hull - pair.united) / hull;
  }
};

/// DIoU (arXiv:1911.08287)
struct DistanceIou {
  static constexpr auto name = "diou";
  template <class V>
  YOKE_HD static V of(const Box<V>& a, const Box<V>& b, const IouEpsilons& epsilons) {
    const BoxPair<V> pair(a, b, epsilons);
    return pair.iou - (square(a.x - b.x) + square(a.y - b.y)) /
                          (square(pair.width) + square(pair.height) + pair.epsilon);
  }
};

/// CIoU (arXiv:1911.08287)
struct CompleteIou {
  static constexpr auto name = "ciou";
  template <class V>
  YOKE_HD static V of(const Box<V>& a, const Box<V>& b, const IouEpsilons& epsilons) {
    const BoxPair<V> pair(a, b, epsilons);
    const V steeper(epsilons.aspect);
    const V skew =
        square((aspect_angle(b.width, b.height + steeper) - aspect_angle(a.width, a.height + steeper)) *
               V(2 / std::numbers::pi));
    const V weight = detached(skew / (skew + std::max(V(1) - pair.iou, V(0)) + pair.epsilon));
    return DistanceIou::of(a, b, epsilons) - skew * weight;
  }
};

/// EIoU (arXiv:2101.08158)
struct EfficientIou {
  static constexpr auto name = "eiou";
  template <class V>
  YOKE_HD static V of(const Box<V>& a, const Box<V>& b, const IouEpsilons& epsilons) {
    const BoxPair<V> pair(a, b, epsilons);
    return DistanceIou::of(a, b, epsilons) - square(a.width - b.width) / (square(pair.width) + pair.epsilon) -
           square(a.height - b.height) / (square(pair.height) + pair.epsilon);
  }
};

/// SIoU (arXiv:2205.12740)
struct ScyllaIou {
  static constexpr auto name = "siou";
  template <class V>
  YOKE_HD static V of(const Box<V>& a, const Box<V>& b, const IouEpsilons& epsilons) {
    const BoxPair<V> pair(a, b, epsilons);
    const V across = std::max(a.x - b.x, b.x - a.x);
    const V down = std::max(a.y - b.y, b.y - a.y);
    // The angle cost is the sine of twice the angle between the centres.
    const V sharpness = V(2) - V(2) * across * down / (square(across) + square(down) + pair.epsilon);
    const auto rise = [](const V& x) { return V(1) - exponential(V(0) - x); };
    const auto misfit = [&](const V& p, const V& q) {
      return square(square(rise(V(1) - std::min(p, q) / (std::max(p, q) + pair.epsilon))));
    };
    const V distance = rise(sharpness * square(across / (pair.width + pair.epsilon))) +
                       rise(sharpness * square(down / (pair.height + pair.epsilon)));
    return pair.iou - (distance + misfit(a.width, b.width) + misfit(a.height, b.height)) * V(0.5);
  }
};

/// This list gives each variant its name for the hyperparameter `iou_loss`, its kernels and its gradient
/// check.
using IouVariants = std::tuple<CompleteIou, GeneralizedIou, DistanceIou, EfficientIou, ScyllaIou>;

/// The IoU of the variant that `kind` names.
template <size_t Position = 0, class V>
YOKE_HD V measure(const IouKind& kind, const Box<V>& a, const Box<V>& b) {
  if constexpr (Position + 1 < std::tuple_size_v<IouVariants>) {
    if (kind.variant != Position) return measure<Position + 1>(kind, a, b);
  }
  return std::tuple_element_t<Position, IouVariants>::of(a, b, kind.epsilons);
}

}  // namespace yoke
