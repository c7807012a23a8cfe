// Costs are computed when needed and never stored by pair, so memory is linear in the number of boxes.
// Each target has a team, whose members divide the image's tiles.
#include <limits>

#include "ops/detection/top_k.h"
#include "ops/detection/views.h"
#include "ops/sim_ota/op.h"
#include "ops/sim_ota/tiles.h"

namespace yoke {
namespace {

template <class T>
struct OtaCandidate {
  Box<T> box;  // in pixels
  T objectness;
  T background_cost;   // the class cost if every class target were 0
  T least_class_cost;  // a lower bound on the class cost, whatever the true class
  int topk_count;      // how many targets have it among their cheapest
  int first_picker;    // one of those targets
  int next;            // the slot of another candidate in the same cell, or -1
};

/// The number of targets in one word of a tile's bit set.
constexpr int word_bits = 32;

template <class S>
struct SimOtaAssigner {
  using T = Real<S>;
  using Lowest = LowestK<T, SimOta::max_top_ious>;

  SimOta op;
  Labels<T> labels;
  Heads<const S> heads;
  const Match* slots;
  OtaCandidate<T>* candidates;
  /// For each image and tile.
  Rows<CandidateTile<T>> tiles;
  /// For each cell, the slot of one of its candidates, or -1.
  int* first_slots;
  /// For each tile, a bit for each target, which is set if it overlaps the tile of its own image.
  Rows<unsigned> overlapping;

  /// The geometric mean of a class's probability and the objectness, kept off 0 and 1 for the logarithms.
  YOKE_HD static T score(S logit, T objectness) {
    const T mean = std::sqrt(sigmoid(static_cast<T>(logit)) * objectness);
    return std::min(std::max(mean, std::numeric_limits<T>::min()), 1 - std::numeric_limits<T>::epsilon());
  }
  /// What the class with this score adds to the background cost by being the true one.
  YOKE_HD static T own_class_cost(T score) { return std::log((1 - score) / score); }
  YOKE_HD static T overlap_cost(T iou) { return -3 * std::log(iou + T(1e-8)); }
  YOKE_HD Box<T> ground_truth(int target) const {
    return labels.box(target, op.image_width, op.image_height);
  }
  YOKE_HD T class_cost(int slot, int target) const {
    const S* logits = heads[op.grid.locate(slots[slot].cell)];
    const T own = score(logits[first_class_logit + labels.class_of(target)], candidates[slot].objectness);
    return candidates[slot].background_cost + own_class_cost(own);
  }

  /// Computes the costs of a candidate that do not depend on the target, and links it to its cell.
  YOKE_HD void describe(int slot) const {
    const AnchorGrid::Cell cell = op.grid.locate(slots[slot].cell);
    const S* logits = heads[cell];
    const Box<T> box = decode_box(read_box(logits), labels.anchor(cell.level, cell.anchor),
                                  labels.grid.levels[cell.level].coding);
    const auto stride = static_cast<T>(op.grid.levels[cell.level].stride);
    const T objectness = sigmoid(static_cast<T>(logits[objectness_logit]));
    T background = 0;
    T best_score = 0;
    for (int i = first_class_logit; i < op.grid.logits(); ++i) {
      const T own = score(logits[i], objectness);
      background -= std::log1p(-own);
      best_score = std::max(best_score, own);
    }
    const Box<T> pixels{(box.x + static_cast<T>(cell.x)) * stride, (box.y + static_cast<T>(cell.y)) * stride,
                        box.width * stride, box.height * stride};
    // The margin covers rounding.
    const T least = background * T(0.9999) + own_class_cost(best_score) - T(0.01);
    const int next = atomic_exchange(first_slots[slots[slot].cell], slot);
    candidates[slot] = {.box = pixels,
                        .objectness = objectness,
                        .background_cost = background,
                        .least_class_cost = least,
                        .topk_count = 0,
                        .first_picker = 0,
                        .next = next};
  }

  /// Computes the bounds of one tile.
  YOKE_HD void summarize(int image, int index) const {
    const AnchorGrid::Cell corner = CandidateTiling::corner(op.grid, image, index);
    const AnchorGrid::Level& map = op.grid.levels[corner.level];
    CandidateTile<T> tile{};
    tile.first_cell = op.grid.index(corner);
    tile.row_step = map.width * op.grid.anchors;
    for (int y = 0; y < CandidateTiling::side && corner.y + y < map.height; ++y) {
      for (int x = 0; x < CandidateTiling::side && corner.x + x < map.width; ++x) {
        YOKE_COUNT_VISIT();
        const int slot = first_slots[tile.first_cell + y * tile.row_step + x * op.grid.anchors];
        if (slot >= 0) tile.add(x, y, candidates[slot].box, candidates[slot].least_class_cost);
      }
    }
    tiles[image][index] = tile;
  }

  /// Divides the occupied tiles of a target's image among the team, as `visit(number, tile)`.
  template <class Visit>
  YOKE_KERNEL void for_each_tile(const Team& team, int target, const Visit& visit) const {
    const CandidateTile<T>* own = tiles[labels.image_of(target)];
    team.for_each(static_cast<int>(tiles.pitch), [&](int index) {
      YOKE_COUNT_VISIT();
      if (own[index].occupied != 0) visit(index, own[index]);
    });
  }

  /// Offers a tile's candidates under `key_of(slot)`. Those of one cell share a prediction, and so a key.
  template <class KeyOf>
  YOKE_KERNEL void offer_tile(const CandidateTile<T>& tile, Lowest& lowest, const KeyOf& key_of) const {
    tile.for_each_cell(op.grid.anchors, [&](int cell) {
      YOKE_COUNT_VISIT();
      const T key = key_of(first_slots[cell]);
      for (int slot = first_slots[cell]; slot >= 0 && key <= lowest.bound() && key < T(INFINITY);
           slot = candidates[slot].next) {
        lowest.offer(key, slot);
      }
    });
  }

  /// How many candidates a target gets: the sum of its best IoUs, and at least one.
  YOKE_KERNEL int dynamic_k(int target, const Team& team) const {
    const Box<T> box = ground_truth(target);
    Lowest best(op.top_ious);
    for_each_tile(team, target, [&](int index, const CandidateTile<T>& tile) {
      const T most = tile.iou_bound(box);
      if (most == 0) return;
      atomic_or(overlapping[index][target / word_bits], 1U << (target % word_bits));
      if (-most <= best.bound()) {
        offer_tile(tile, best, [&](int slot) {
          const T iou = plain_iou(box, candidates[slot].box);
          return iou > 0 ? -iou : T(INFINITY);
        });
      }
    });
    best.merge(team);
    T total = 0;
    for (int i = 0; i < best.size(); ++i) total -= best[i].key;
    return total >= 1 ? std::min(static_cast<int>(total), op.top_ious) : 1;
  }

  /// The cost of a pair, or infinity if its overlap alone shows that it is above `bound`.
  YOKE_HD T cost_within(T bound, int slot, int target, const Box<T>& box) const {
    const T iou = plain_iou(box, candidates[slot].box);
    const T by_overlap = iou > 0 ? overlap_cost(iou) : overlap_cost(0);
    if (by_overlap + candidates[slot].least_class_cost > bound) return T(INFINITY);
    return by_overlap + class_cost(slot, target);
  }

  YOKE_KERNEL void select_topk(int target, const Team& team) const {
    const Box<T> box = ground_truth(target);
    Lowest cheapest(dynamic_k(target, team));
    // Tiles that the target does not overlap are so costly that they are seldom worth a look.
    for (const bool overlaps : {true, false}) {
      if (!overlaps && cheapest.bound() < overlap_cost(0) - 1) break;
      for_each_tile(team, target, [&](int /*index*/, const CandidateTile<T>& tile) {
        const T most = tile.iou_bound(box);
        if ((most > 0) != overlaps || overlap_cost(most) + tile.least_class_cost > cheapest.bound()) return;
        offer_tile(tile, cheapest,
                   [&](int slot) { return cost_within(cheapest.bound(), slot, target, box); });
      });
      cheapest.merge(team);
    }
    team.for_each(cheapest.size(), [&](int i) {
      OtaCandidate<T>& candidate = candidates[cheapest[i].id];
      if (atomic_add(candidate.topk_count, 1) == 0) candidate.first_picker = target;
    });
  }

  /// The final match of a slot. A candidate that several targets picked goes to the image's cheapest target.
  YOKE_HD Match resolve_conflict(int slot) const {
    const int cell = slots[slot].cell;
    if (cell < 0 || candidates[slot].topk_count == 0) return {-1, 0};
    if (candidates[slot].topk_count == 1) return {cell, candidates[slot].first_picker};
    typename Lowest::Entry cheapest{T(INFINITY), candidates[slot].first_picker};
    const auto offer = [&](int target) {
      YOKE_COUNT_VISIT();
      const typename Lowest::Entry entry{cost_within(cheapest.key, slot, target, ground_truth(target)),
                                         target};
      if (entry.precedes(cheapest)) cheapest = entry;
    };
    const auto image = labels.neighbours(slots[slot].target);
    const unsigned* near = overlapping[CandidateTiling::tile_of(op.grid, op.grid.locate(cell))];
    for (int word = image.begin / word_bits; word * word_bits < image.end; ++word) {
      for (unsigned rest = near[word]; rest != 0; rest &= rest - 1) {
        const int target = word * word_bits + lowest_bit(rest);
        if (target >= image.begin && target < image.end) offer(target);
      }
    }
    // Only a target that overlaps the tile can cost less than this.
    if (cheapest.key >= overlap_cost(0) + candidates[slot].least_class_cost) {
      for (int target = image.begin; target < image.end; ++target) offer(target);
    }
    return {cell, cheapest.id};
  }
};

template <class S>
struct SimOtaKernel {
  using T = Real<S>;
  SimOta op;

  /// Where the workspace's arrays lie, in bytes. Those with the strictest alignment come first.
  struct Layout {
    int64_t tiles_per_image, words;
    size_t candidates, first_slots, overlapping, end;

    Layout(const AnchorGrid& grid, int64_t capacity)
        : tiles_per_image(CandidateTiling::per_image(grid)),
          words(ceil_div(capacity, word_bits)),
          candidates(grid.images * tiles_per_image * sizeof(CandidateTile<T>)),
          first_slots(candidates + capacity * grid.slots_per_target() * sizeof(OtaCandidate<T>)),
          overlapping(first_slots + grid.cells() * sizeof(int)),
          end(overlapping + tiles_per_image * words * sizeof(unsigned)) {}
  };

  size_t workspace_bytes(const Node& node) const {
    return Layout(op.grid, node.input_types[SimOta::In::targets].rows()).end;
  }
  void run(const Launch& launch) const {
    const int64_t capacity = launch.input(SimOta::In::targets).type.rows();
    const Layout layout(op.grid, capacity);
    const SimOtaAssigner<S> assigner{
        .op = op,
        .labels = Labels<T>(launch, op.grid),
        .heads = input_heads<S>(launch, op.grid),
        .slots = launch.in<Match>(SimOta::In::candidates).data,
        .candidates = launch.workspace<OtaCandidate<T>>(layout.candidates),
        .tiles = {launch.workspace<CandidateTile<T>>(), layout.tiles_per_image},
        .first_slots = launch.workspace<int>(layout.first_slots),
        .overlapping = {launch.workspace<unsigned>(layout.overlapping), layout.words}};
    Match* matches = launch.out<Match>().data;
    const int64_t slots = launch.output().type.rows();
    int* first_slots = assigner.first_slots;
    unsigned* words = assigner.overlapping.data;
    launch.for_each(
        op.grid.cells(), [=] YOKE_KERNEL(int64_t cell) { first_slots[cell] = -1; }, 1 << 16);
    launch.for_each(
        layout.tiles_per_image * layout.words, [=] YOKE_KERNEL(int64_t word) { words[word] = 0; }, 1 << 16);
    launch.for_each(slots, [=] YOKE_KERNEL(int64_t slot) {
      if (assigner.slots[slot].cell >= 0) assigner.describe(static_cast<int>(slot));
    });
    const auto summarize = [=] YOKE_KERNEL(int64_t tile) {
      assigner.summarize(static_cast<int>(tile / assigner.tiles.pitch),
                         static_cast<int>(tile % assigner.tiles.pitch));
    };
    launch.for_each(op.grid.images * layout.tiles_per_image, summarize, 256);
    const auto select_topk = [=] YOKE_KERNEL(int64_t target, const Team& team) {
      if (target < assigner.labels.count()) assigner.select_topk(static_cast<int>(target), team);
    };
    launch.for_each_team(capacity, select_topk);
    launch.for_each(slots, [=] YOKE_KERNEL(int64_t slot) {
      matches[slot] = assigner.resolve_conflict(static_cast<int>(slot));
    });
  }
};

const RegisterKernels<SimOtaKernel> sim_ota_kernels;

}  // namespace
}  // namespace yoke
