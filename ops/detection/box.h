// Box arithmetic. V is float, double or a Dual of either.
#pragma once

#include <algorithm>
#include <numbers>

#include "ops/detection/dual.h"
#include "ops/detection/grid.h"

namespace yoke {

template <class V>
struct Box {
  V x, y, width, height;  ///< x and y are the centre

  YOKE_HD V left() const { return x - width * V(0.5); }
  YOKE_HD V right() const { return x + width * V(0.5); }
  YOKE_HD V top() const { return y - height * V(0.5); }
  YOKE_HD V bottom() const { return y + height * V(0.5); }
};

/// The box that four logits stand for, in cells from the corner of their own cell.
template <class V, class T>
YOKE_HD Box<V> decode_box(const Box<V>& logits, const T* anchor, const BoxCoding& coding) {
  const auto span = static_cast<T>(coding.span);
  const auto centre = [&](const V& logit) { return sigmoid(logit) * V(span) - V((span - 1) / 2); };
  const auto side = [&](const V& logit, T anchor_side) {
    // The cap keeps areas finite in float32.
    if (coding.is_exponential) return exponential(std::min(logit, V(20))) * V(anchor_side);
    const V s = sigmoid(logit);
    return s * s * V(4 * anchor_side);
  };
  return {centre(logits.x), centre(logits.y), side(logits.width, anchor[0]), side(logits.height, anchor[1])};
}

template <class V>
YOKE_HD V intersection(const Box<V>& a, const Box<V>& b) {
  const V across = std::min(a.right(), b.right()) - std::max(a.left(), b.left());
  const V down = std::min(a.bottom(), b.bottom()) - std::max(a.top(), b.top());
  return std::max(across, V(0)) * std::max(down, V(0));
}

template <class V>
YOKE_HD V plain_iou(const Box<V>& a, const Box<V>& b) {
  const V shared = intersection(a, b);
  return V(0) < shared ? shared / (a.width * a.height + b.width * b.height - shared) : V(0);
}

/// The guards against division by zero, which differ between the model families.
struct IouEpsilons {
  double general = 1e-7;
  double height = 0;  ///< added to heights in the areas
  double aspect = 0;  ///< added to heights in the aspect ratios
};

}  // namespace yoke
