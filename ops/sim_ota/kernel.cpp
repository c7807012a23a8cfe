// Costs are computed when needed and never stored by pair, so memory is linear in the number of boxes.
#include <limits>

#include "ops/detection/views.h"
#include "ops/sim_ota/op.h"

namespace yoke {
namespace {

template <class T>
struct Candidate {
  Box<T> box;  // in pixels
  T objectness;
  T background_cost;  // the class cost if it were of no class
  int claims, claimant;
};

/// The lowest keys seen so far, in order; of equal keys, the earliest.
template <class T>
struct Lowest {
  int capacity;
  int size = 0;
  std::array<T, SimOta::max_top_ious> keys{};
  std::array<int, SimOta::max_top_ious> slots{};

  YOKE_HD bool would_take(T key) const { return size < capacity || key < keys[size - 1]; }
  YOKE_HD void offer(T key, int slot) {
    if (!would_take(key)) return;
    int at = size < capacity ? size++ : size - 1;
    for (; at > 0 && key < keys[at - 1]; --at) {
      keys[at] = keys[at - 1];
      slots[at] = slots[at - 1];
    }
    keys[at] = key;
    slots[at] = slot;
  }
};

template <class S>
struct Auction {
  using T = Real<S>;
  SimOta op;
  Labels<T> labels;
  Heads<const S> heads;
  const Match* slots;
  Candidate<T>* candidates;

  /// The geometric mean of a class's probability and the objectness, kept off 0 and 1 for the logarithms.
  YOKE_HD static T score(S logit, T objectness) {
    const T mean = std::sqrt(sigmoid(static_cast<T>(logit)) * objectness);
    return std::min(std::max(mean, std::numeric_limits<T>::min()), 1 - std::numeric_limits<T>::epsilon());
  }
  YOKE_HD static T overlap_cost(T iou) { return -3 * std::log(iou + T(1e-8)); }
  YOKE_HD Box<T> truth(int target) const { return labels.box(target, op.image_width, op.image_height); }
  YOKE_HD T class_cost(int slot, int target) const {
    const S* logits = heads[op.grid.locate(slots[slot].cell)];
    const T own = score(logits[first_class_logit + labels.class_of(target)], candidates[slot].objectness);
    return candidates[slot].background_cost + std::log((1 - own) / own);
  }

  YOKE_HD void describe(int slot) const {
    const AnchorGrid::Cell cell = op.grid.locate(slots[slot].cell);
    const S* logits = heads[cell];
    const Box<T> box = decode_box(read_box(logits), labels.anchor(cell.level, cell.anchor),
                                  labels.grid.levels[cell.level].coding);
    const auto stride = static_cast<T>(op.grid.levels[cell.level].stride);
    const T objectness = sigmoid(static_cast<T>(logits[objectness_logit]));
    T background = 0;
    for (int i = first_class_logit; i < op.grid.logits(); ++i) {
      background -= std::log1p(-score(logits[i], objectness));
    }
    const Box<T> pixels{(box.x + static_cast<T>(cell.x)) * stride, (box.y + static_cast<T>(cell.y)) * stride,
                        box.width * stride, box.height * stride};
    candidates[slot] = {pixels, objectness, background, 0, 0};
  }

  YOKE_HD void claim(int target) const {
    const Box<T> box = truth(target);
    const int begin = labels.neighbours(target).begin * op.grid.slots_per_target();
    const int end = labels.neighbours(target).end * op.grid.slots_per_target();

    Lowest<T> overlaps{op.top_ious};
    for (int slot = begin; slot < end; ++slot) {
      if (slots[slot].cell >= 0) overlaps.offer(-plain_iou(box, candidates[slot].box), slot);
    }
    T total = 0;
    for (int i = 0; i < overlaps.size; ++i) total -= overlaps.keys[i];

    // The class cost is never negative, so most candidates are ruled out by their overlap alone.
    Lowest<T> cheapest{total >= 1 ? std::min(static_cast<int>(total), op.top_ious) : 1};
    const T apart = overlap_cost(0);
    for (int slot = begin; slot < end; ++slot) {
      if (slots[slot].cell < 0) continue;
      const T iou = plain_iou(box, candidates[slot].box);
      const T cost = iou > 0 ? overlap_cost(iou) : apart;
      if (cheapest.would_take(cost)) cheapest.offer(cost + class_cost(slot, target), slot);
    }
    for (int i = 0; i < cheapest.size; ++i) {
      Candidate<T>& candidate = candidates[cheapest.slots[i]];
      if (atomic_add(candidate.claims, 1) == 0) candidate.claimant = target;
    }
  }

  YOKE_HD Match settle(int slot) const {
    if (slots[slot].cell < 0 || candidates[slot].claims == 0) return {-1, 0};
    if (candidates[slot].claims == 1) return {slots[slot].cell, candidates[slot].claimant};
    Lowest<T> cheapest{1};
    const auto image = labels.neighbours(slots[slot].target);
    for (int target = image.begin; target < image.end; ++target) {
      const T cost = overlap_cost(plain_iou(truth(target), candidates[slot].box));
      if (cheapest.would_take(cost)) cheapest.offer(cost + class_cost(slot, target), target);
    }
    return {slots[slot].cell, cheapest.slots[0]};
  }
};

template <class S>
struct SimOtaKernel {
  using T = Real<S>;
  SimOta op;

  size_t workspace_bytes(const Node& node) const {
    return node.output_types[0].rows() * sizeof(Candidate<T>);
  }
  void run(const Launch& launch) const {
    const Auction<S> auction{op, Labels<T>(launch, op.grid), input_heads<S>(launch, op.grid),
                             launch.in<Match>(3).data, launch.workspace<Candidate<T>>()};
    Match* matches = launch.out<Match>().data;
    const int64_t slots = launch.output().type.rows();
    launch.for_each(slots, [=] YOKE_KERNEL(int64_t slot) {
      if (auction.slots[slot].cell >= 0) auction.describe(static_cast<int>(slot));
    });
    launch.for_each(
        launch.input(1).type.rows(),
        [=] YOKE_KERNEL(int64_t target) {
          if (target < auction.labels.count()) auction.claim(static_cast<int>(target));
        },
        1);
    launch.for_each(
        slots, [=] YOKE_KERNEL(int64_t slot) { matches[slot] = auction.settle(static_cast<int>(slot)); });
  }
};

const RegisterKernels<SimOtaKernel> registered;

}  // namespace
}  // namespace yoke
