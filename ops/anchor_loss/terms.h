// The loss of one cell, and its gradient.
#pragma once

#include "ops/anchor_loss/op.h"
#include "ops/detection/iou.h"
#include "ops/detection/views.h"
#include "ops/teams.h"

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
  /// One each for the box, objectness and class terms.
  using Factors = std::array<T, 3>;

  LossWeights weights;
  Labels<T> labels;
  Heads<const S> heads;
  const Match* matches;
  /// Each cell's matches, as a linked list of slots.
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
  /// A model of one class has no class loss.
  YOKE_HD int trained_classes() const { return grid().classes > 1 ? grid().classes : 0; }
  YOKE_HD T class_target(int slot, int index) const {
    const auto negative = static_cast<T>(weights.label_smoothing / 2);
    return labels.class_of(matches[slot].target) == index ? 1 - negative : negative;
  }

  /// The factors that turn a level's sums into its weighted means.
  YOKE_HD Factors factors(int level) const {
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
    const Box<V> ground_truth{box.x - static_cast<T>(cell.x), box.y - static_cast<T>(cell.y), box.width,
                              box.height};
    return measure(weights.overlap, decode_box(logits, labels.anchor(cell.level, cell.anchor), map.coding),
                   ground_truth);
  }

  /// Adds the weighted box and objectness terms.
  YOKE_HD void add_terms(int index, Totals<3>& sums) const {
    YOKE_COUNT_VISIT();
    const Cell cell = grid().locate(index);
    const S* logits = heads[cell];
    const Factors factor = factors(cell.level);
    T quality = 0;
    for (int slot = first_match[index]; slot >= 0; slot = next_match[slot]) {
      quality = iou(read_box(logits), cell, slot);
      sums[0] += factor[0] * (1 - quality);
    }
    sums[1] += factor[1] *
               objectness_loss().value(static_cast<T>(logits[objectness_logit]), std::max(quality, T(0)));
  }

  /// The weighted class term of one match, over the classes that fall to this member of the team.
  YOKE_KERNEL T class_term(int slot, const Team& team) const {
    YOKE_COUNT_VISIT();
    if (matches[slot].cell < 0) return 0;
    const Cell cell = grid().locate(matches[slot].cell);
    const S* logits = heads[cell] + first_class_logit;
    T sum = 0;
    team.for_each(trained_classes(), [&](int i) {
      YOKE_COUNT_VISIT();
      sum += class_loss().value(static_cast<T>(logits[i]), class_target(slot, i));
    });
    return factors(cell.level)[2] * sum;
  }

  /// Writes the class gradient of all of a cell's matches, when called for the first of them.
  YOKE_KERNEL void write_class_gradient(int first_slot, const Team& team, T scale,
                                        const Heads<S>& gradients) const {
    YOKE_COUNT_VISIT();
    if (matches[first_slot].cell < 0 || first_match[matches[first_slot].cell] != first_slot) return;
    const Cell cell = grid().locate(matches[first_slot].cell);
    const S* logits = heads[cell] + first_class_logit;
    S* gradient = gradients[cell] + first_class_logit;
    const T factor = factors(cell.level)[2];
    team.for_each(trained_classes(), [&](int i) {
      T slope = 0;
      for (int slot = first_slot; slot >= 0; slot = next_match[slot]) {
        YOKE_COUNT_VISIT();
        slope += class_loss().slope(static_cast<T>(logits[i]), class_target(slot, i));
      }
      gradient[i] = static_cast<S>(scale * factor * slope);
    });
  }

  /// Writes the gradient of a cell's objectness and, if the cell is matched, of its box.
  YOKE_HD void write_gradient(int index, T scale, const Heads<S>& gradients) const {
    const Cell cell = grid().locate(index);
    const S* logits = heads[cell];
    S* gradient = gradients[cell];
    const Factors factor = factors(cell.level);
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
    }
    const T slope = objectness_loss().slope(static_cast<T>(logits[objectness_logit]), quality);
    gradient[objectness_logit] = static_cast<S>(scale * factor[1] * slope);
  }
};

}  // namespace yoke
