// The loss of one cell, and its gradient.
#pragma once

#include "ops/anchor_loss/op.h"
#include "ops/detection/iou.h"
#include "ops/detection/views.h"

namespace yoke {

/// Binary cross-entropy on logits, with an optional focal factor (arXiv:1708.02002).
template <class T>
struct CrossEntropy {
  T positive_weight, gamma;

  YOKE_HD T plain(T logit, T target) const {
    const T tail = std::log1p(std::exp(-std::abs(logit)));
    return positive_weight * target * (std::max(-logit, T(0)) + tail) +
           (1 - target) * (std::max(logit, T(0)) + tail);
  }
  YOKE_HD static T miss(T probability, T target) {
    return target * (1 - probability) + (1 - target) * probability;
  }
  YOKE_HD static T alpha(T target) { return T(0.75) - T(0.5) * target; }

  YOKE_HD T value(T logit, T target) const {
    const T loss = plain(logit, target);
    return gamma > 0 ? loss * alpha(target) * std::pow(miss(sigmoid(logit), target), gamma) : loss;
  }
  YOKE_HD T slope(T logit, T target) const {
    const T p = sigmoid(logit);
    const T plain_slope = (1 - target) * p - positive_weight * target * (1 - p);
    if (!(gamma > 0)) return plain_slope;
    const T missed = miss(p, target);
    const T growth = missed > 0 ? gamma * (1 - 2 * target) * p * (1 - p) / missed : 0;
    return alpha(target) * std::pow(missed, gamma) * (plain_slope + plain(logit, target) * growth);
  }
};

template <class S>
struct CellLoss {
  using T = Real<S>;
  using Cell = AnchorGrid::Cell;
  /// Unweighted sums of the box, objectness and class terms.
  using Sums = std::array<T, 3>;

  LossWeights weights;
  Labels<T> labels;
  Heads<const S> heads;
  const Match* matches;
  const int *first_match, *next_match;
  const T* match_counts;
  int images;

  YOKE_HD const AnchorGrid& grid() const { return labels.grid; }
  YOKE_HD CrossEntropy<T> objectness_loss() const {
    return {static_cast<T>(weights.positive_objectness), static_cast<T>(weights.focal_gamma)};
  }
  YOKE_HD CrossEntropy<T> class_loss() const {
    return {static_cast<T>(weights.positive_class), static_cast<T>(weights.focal_gamma)};
  }
  /// One class has nothing to be told from, so it is not trained.
  YOKE_HD int trained_classes() const { return grid().classes > 1 ? grid().classes : 0; }
  YOKE_HD T class_target(int slot, int index) const {
    const auto negative = static_cast<T>(weights.label_smoothing / 2);
    return labels.class_of(matches[slot].target) == index ? 1 - negative : negative;
  }

  /// What turns a level's sums into its weighted means.
  YOKE_HD Sums factors(int level) const {
    const double matched = std::max(match_counts[level], T(1));
    const double cells = static_cast<double>(images) * grid().cells_per_image(level);
    return {static_cast<T>(weights.box / matched),
            static_cast<T>(weights.objectness * weights.balance[level] / cells),
            static_cast<T>(weights.classes / (matched * grid().classes))};
  }

  template <class V>
  YOKE_HD V iou(const Box<V>& logits, const Cell& cell, int slot) const {
    const AnchorGrid::Level& map = grid().levels[cell.level];
    const Box<T> box = labels.box(matches[slot].target, map.width, map.height);
    const Box<V> truth{box.x - static_cast<T>(cell.x), box.y - static_cast<T>(cell.y), box.width, box.height};
    return measure(weights.overlap, decode_box(logits, labels.anchor(cell.level, cell.anchor), map.coding),
                   truth);
  }

  YOKE_HD void add_terms(int index, Sums& sums) const {
    const Cell cell = grid().locate(index);
    const S* logits = heads[cell];
    T quality = 0;
    for (int slot = first_match[index]; slot >= 0; slot = next_match[slot]) {
      quality = iou(read_box(logits), cell, slot);
      sums[0] += 1 - quality;
      for (int i = 0; i < trained_classes(); ++i) {
        sums[2] += class_loss().value(static_cast<T>(logits[first_class_logit + i]), class_target(slot, i));
      }
    }
    sums[1] += objectness_loss().value(static_cast<T>(logits[objectness_logit]), std::max(quality, T(0)));
  }

  /// Leaves the box and class gradients of an unmatched cell as they are.
  YOKE_HD void write_gradient(int index, T scale, const Heads<S>& gradients) const {
    const Cell cell = grid().locate(index);
    const S* logits = heads[cell];
    S* gradient = gradients[cell];
    const Sums factor = factors(cell.level);
    T quality = 0;
    if (first_match[index] >= 0) {
      using D = Dual<T>;
      const Box<T> box = read_box(logits);
      const Box<D> variables{D::variable(box.x, 0), D::variable(box.y, 1), D::variable(box.width, 2),
                             D::variable(box.height, 3)};
      D total(0);
      for (int slot = first_match[index]; slot >= 0; slot = next_match[slot]) {
        const D overlap = iou(variables, cell, slot);
        total = total - overlap;
        quality = std::max(overlap.value, T(0));
      }
      for (int i = 0; i < 4; ++i) gradient[i] = static_cast<S>(scale * factor[0] * total.slopes[i]);
      for (int i = 0; i < trained_classes(); ++i) {
        T slope = 0;
        for (int slot = first_match[index]; slot >= 0; slot = next_match[slot]) {
          slope += class_loss().slope(static_cast<T>(logits[first_class_logit + i]), class_target(slot, i));
        }
        gradient[first_class_logit + i] = static_cast<S>(scale * factor[2] * slope);
      }
    }
    const T slope = objectness_loss().slope(static_cast<T>(logits[objectness_logit]), quality);
    gradient[objectness_logit] = static_cast<S>(scale * factor[1] * slope);
  }
};

}  // namespace yoke
