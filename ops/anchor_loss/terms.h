// The loss of one cell, and its gradient.
#pragma once

#include "ops/anchor_loss/op.h"
#include "ops/detection/class_bits.h"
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

/// The logit of a score, which is the product of two sigmoids, and its derivatives by their logits.
template <class T>
struct ScoreLogit {
  T value, by_objectness, by_class;

  // The odds against the score are e^-o + e^-c + e^-(o + c). The largest term is taken out, so none
  // overflows.
  YOKE_HD static ScoreLogit of(T objectness, T logit) {
    const T least = std::min(std::min(objectness, logit), objectness + logit);
    const T first = std::exp(least - objectness);
    const T second = std::exp(least - logit);
    const T both = std::exp(least - (objectness + logit));
    const T sum = first + second + both;
    return {least - std::log(sum), (first + both) / sum, (second + both) / sum};
  }
};

/// For each level. Their data is null if every class is labelled everywhere.
using UnlabelledMaps = std::array<Rows<const int>, AnchorGrid::max_levels>;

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
  UnlabelledMaps unlabelled;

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

  /// The bits of the classes that are unlabelled at a cell, or null if there are none.
  YOKE_HD const int* unlabelled_at(const Cell& cell) const {
    if (unlabelled[cell.level].data == nullptr) return nullptr;
    const int* words = unlabelled[cell.level][grid().pixel(cell)];
    for (int word = 0; word < class_words(grid().classes); ++word) {
      if (words[word] != 0) return words;
    }
    return nullptr;
  }
  YOKE_HD bool teaches_class(int slot, const int* hidden, int index) const {
    return hidden == nullptr || !has_class_bit(hidden, index) ||
           labels.class_of(matches[slot].target) == index;
  }
  /// The position among a cell's logits of its likeliest labelled class, or -1 if no class is labelled.
  YOKE_HD int best_labelled(const S* logits, const int* hidden) const {
    int best = -1;
    T highest = 0;
    for (int i = 0; i < grid().classes; ++i) {
      const auto logit = static_cast<T>(logits[first_class_logit + i]);
      if (has_class_bit(hidden, i) || (best >= 0 && logit <= highest)) continue;
      best = first_class_logit + i;
      highest = logit;
    }
    return best;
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
    if (const int* hidden = unlabelled_at(cell); hidden != nullptr && first_match[index] < 0) {
      const int best = best_labelled(logits, hidden);
      if (best < 0) return;
      const auto score =
          ScoreLogit<T>::of(static_cast<T>(logits[objectness_logit]), static_cast<T>(logits[best]));
      sums[1] += factor[1] * objectness_loss().value(score.value, 0);
      return;
    }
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
    const int* hidden = unlabelled_at(cell);
    T sum = 0;
    team.for_each(trained_classes(), [&](int i) {
      YOKE_COUNT_VISIT();
      if (teaches_class(slot, hidden, i))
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
    const int* hidden = unlabelled_at(cell);
    team.for_each(trained_classes(), [&](int i) {
      T slope = 0;
      for (int slot = first_slot; slot >= 0; slot = next_match[slot]) {
        YOKE_COUNT_VISIT();
        if (teaches_class(slot, hidden, i))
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
    if (const int* hidden = unlabelled_at(cell); hidden != nullptr && first_match[index] < 0) {
      const int best = best_labelled(logits, hidden);
      if (best < 0) return;
      const auto score =
          ScoreLogit<T>::of(static_cast<T>(logits[objectness_logit]), static_cast<T>(logits[best]));
      const T slope = scale * factor[1] * objectness_loss().slope(score.value, 0);
      gradient[objectness_logit] = static_cast<S>(slope * score.by_objectness);
      gradient[best] = static_cast<S>(slope * score.by_class);
      return;
    }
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
