// The masks of a target's shortlist are computed together, with one of its points in each SIMD lane. So a
// pixel of the prototypes is read once for all of them, and no mask is stored.
#include "engine/kernel.h"

#include "ops/mask_align/op.h"
#include "ops/task_align/assigner.h"

namespace yoke {
namespace {

/// Every array has a slot for each of a target's points. The unused slots have no cell, and an empty box.
template <class T>
struct Shortlist {
  static constexpr int slots = 32;
  static_assert(slots >= MaskAlign::shortlist_factor * TaskAlign::max_top_k);
  /// The rows of the pixels are dealt out into this many parts, so that a large target has several teams.
  static constexpr int parts = 4;
  using Numbers = std::array<T, slots>;

  /// Pixels of the prototypes, without those at `right` and `bottom`.
  struct Window {
    int left, top, right, bottom;

    YOKE_HD static Window none() { return {INT_MAX, INT_MAX, 0, 0}; }
  };

  std::array<int, slots> cells;
  /// The windows of the predicted boxes.
  Numbers left, top, right, bottom;
  /// The pixels of each predicted mask, and those that it shares with the target's.
  std::array<Numbers, parts> areas, intersections;
  /// Around all the windows.
  Window bounds;
};

template <class S>
struct MaskOverlap : UprightBoxes<S> {
  using T = Real<S>;

  AnchorGrid grid;
  const Shortlist<T>* shortlists;
  const int* target_areas;

  YOKE_HD T mask_iou(int target, int cell) const {
    const Shortlist<T>& list = shortlists[target];
    int slot = -1;
    // Without an early exit, this is a few SIMD comparisons.
    for (int i = 0; i < list.slots; ++i) slot += list.cells[i] == cell ? i + 1 : 0;
    if (slot < 0) return 0;
    T areas = static_cast<T>(target_areas[target]);
    T shared = 0;
    for (int part = 0; part < list.parts; ++part) {
      areas += list.areas[part][slot];
      shared += list.intersections[part][slot];
    }
    return shared / std::max(areas - shared, T(1));
  }

  YOKE_HD T assigner_iou(int target, const Box<T>& box, const AnchorGrid::Cell& cell, const T* sides,
                         T stride, const IouEpsilons& epsilons) const {
    const T box_iou =
        std::max(UprightBoxes<S>::assigner_iou(target, box, cell, sides, stride, epsilons), T(0));
    return (box_iou + mask_iou(target, grid.index(cell))) / 2;
  }
};

template <class S>
struct ShortlistMasks {
  using T = Real<S>;
  using List = Shortlist<T>;
  using Window = typename List::Window;
  using In = MaskAlign::In;
  /// The adjacent pixels that share each load of coefficients.
  static constexpr int strip_width = 8;

  TaskAlignedAssigner<S, UprightBoxes<S>> by_boxes;
  Heads<const S> heads;
  Rows<const S> prototypes;
  TargetMasks masks;
  List* lists;
  /// [target, prototype, slot]
  T* coefficients;
  int channels, length;

  YOKE_HD T* coefficients_of(int target, int channel) const {
    return coefficients + (int64_t{target} * channels + channel) * List::slots;
  }

  YOKE_HD Window predicted_window(int index) const {
    const AnchorGrid::Cell cell = heads.grid.locate(index);
    const AnchorGrid::Level& map = heads.grid.levels[cell.level];
    const T* sides = by_boxes.distances[index];
    const auto first_at = [](int position, T distance, int cells, int pixels) {
      const T edge =
          (static_cast<T>(position) + T(0.5) + distance) * (static_cast<T>(pixels) / static_cast<T>(cells));
      return edge > 0 ? static_cast<int>(std::min(std::ceil(edge), static_cast<T>(pixels))) : 0;
    };
    const Window window{first_at(cell.x, -sides[0], map.width, masks.size.width),
                        first_at(cell.y, -sides[1], map.height, masks.size.height),
                        first_at(cell.x, sides[2], map.width, masks.size.width),
                        first_at(cell.y, sides[3], map.height, masks.size.height)};
    return window.left < window.right && window.top < window.bottom ? window : Window::none();
  }

  YOKE_KERNEL void choose(int target, const Team& team) const {
    LowestK<T, List::slots> best(length);
    by_boxes.region(target).for_each(
        team, heads.grid, by_boxes.labels.image_of(target), [&](const AnchorGrid::Cell& cell) {
          best.offer(-by_boxes.alignment(target, cell, by_boxes.overlap(target, cell)),
                     heads.grid.index(cell));
        });
    best.merge(team);
    List& list = lists[target];
    const auto around = [](Window a, Window b) {
      return Window{std::min(a.left, b.left), std::min(a.top, b.top), std::max(a.right, b.right),
                    std::max(a.bottom, b.bottom)};
    };
    Window bounds = Window::none();
    team.for_each(+List::slots, [&](int slot) {
      const bool is_used = slot < best.size();
      list.cells[slot] = is_used ? best[slot].id : -1;
      const Window window = is_used ? predicted_window(best[slot].id) : Window::none();
      list.left[slot] = static_cast<T>(window.left);
      list.top[slot] = static_cast<T>(window.top);
      list.right[slot] = static_cast<T>(window.right);
      list.bottom[slot] = static_cast<T>(window.bottom);
      bounds = around(bounds, window);
      const S* own = is_used ? heads[heads.grid.locate(best[slot].id)] : nullptr;
      for (int k = 0; k < channels; ++k)
        coefficients_of(target, k)[slot] = is_used ? static_cast<T>(own[k]) : 0;
    });
    bounds = team.reduce(bounds, around);
    if (team.is_leader()) list.bounds = bounds;
  }

  /// Adds one member's share of a part's pixels to `area` and `intersection`.
  template <class L, class V>
  YOKE_KERNEL void count(int target, int part, L lanes, const Team& team, V& area, V& intersection) const {
    const List& list = lists[target];
    const Window bounds = list.bounds;
    if (bounds.left >= bounds.right) return;
    const int image = by_boxes.labels.image_of(target);
    const int mark = masks.mark_of(target, image);
    const auto across = static_cast<int>(ceil_div(bounds.right - bounds.left, strip_width));
    const auto down = static_cast<int>(ceil_div(bounds.bottom - bounds.top - part, List::parts));
    const auto is_within = [&](int position, const typename List::Numbers& begin,
                               const typename List::Numbers& end) {
      const V at(position);
      return select(lanes.load(begin.data()) > at, V(0), select(lanes.load(end.data()) > at, V(1), V(0)));
    };
    team.for_each(across * down, [&](int index) {
      YOKE_COUNT_VISIT();
      const int y = bounds.top + part + index / across * List::parts;
      const int x = bounds.left + index % across * strip_width;
      // Pixels past the edge repeat the last one. They lie in no window.
      const auto column = [&](int i) { return std::min(x + i, masks.size.width - 1); };
      std::array<const S*, strip_width> pixels;
      std::array<V, strip_width> logits;
      YOKE_UNROLL
      for (int i = 0; i < strip_width; ++i) {
        pixels[i] = prototypes[masks.size.row(image, y, column(i))];
        logits[i] = V(0);
      }
      for (int k = 0; k < channels; ++k) {
        const V own = lanes.load(coefficients_of(target, k));
        YOKE_UNROLL
        for (int i = 0; i < strip_width; ++i) logits[i] = logits[i] + own * V(static_cast<T>(pixels[i][k]));
      }
      const V in_rows = is_within(y, list.top, list.bottom);
      const int* truth = masks.row(masks.plane_of(target, image), y);
      YOKE_UNROLL
      for (int i = 0; i < strip_width; ++i) {
        const V is_set = select(logits[i] > V(0), in_rows * is_within(x + i, list.left, list.right), V(0));
        area = area + is_set;
        intersection = intersection + is_set * V(masks.mark(truth, column(i)) == mark ? 1 : 0);
      }
    });
  }
};

template <class S>
struct MaskAlignKernel {
  using T = Real<S>;
  using List = Shortlist<T>;
  using In = MaskAlign::In;
  /// About the strips in one part of a large target, which gives it the largest team.
  static constexpr int usual_strips = 256;
  MaskAlign op;

  size_t coefficients_at(int64_t capacity) const {
    return assigner_workspace_bytes(op.align, capacity) +
           round_up(capacity * int64_t{sizeof(List)}, memory_alignment);
  }
  size_t workspace_bytes(const Node& node) const {
    const int64_t capacity = node.input_types[LabelInputs::targets].rows();
    const int64_t channels = node.input_types[op.position(In::prototypes)].channels();
    return coefficients_at(capacity) + capacity * channels * List::slots * sizeof(T);
  }

  void run(const Launch& launch) const {
    const int64_t capacity = launch.input(LabelInputs::targets).type.rows();
    const TensorType& prototypes = launch.input(op.position(In::prototypes)).type;
    const ShortlistMasks<S> shortlists{
        .by_boxes = make_assigner<S>(launch, op.align, UprightBoxes<S>{}),
        .heads = input_heads<S>(launch, op.align.grid),
        .prototypes = launch.in<S>(op.position(In::prototypes)),
        .masks = {launch.in<int>(op.position(In::masks)), launch.in<int>(LabelInputs::starts).data, op.layout,
                  pixels_of(prototypes)},
        .lists = launch.workspace<List>(assigner_workspace_bytes(op.align, capacity)),
        .coefficients = launch.workspace<T>(coefficients_at(capacity)),
        .channels = static_cast<int>(prototypes.channels()),
        .length = MaskAlign::shortlist_factor * op.align.top_k};
    launch.for_each_team(capacity, [=] YOKE_KERNEL(int64_t target, const Team& team) {
      if (target < shortlists.by_boxes.labels.count()) shortlists.choose(static_cast<int>(target), team);
    });
    launch.map_lines<T>(List::parts * capacity, List::slots, usual_strips,
                        [=] YOKE_KERNEL(int64_t line, auto lanes, const Team& team) {
                          const auto target = static_cast<int>(line % capacity);
                          const auto part = static_cast<int>(line / capacity);
                          typename decltype(lanes)::V area(0);
                          typename decltype(lanes)::V intersection(0);
                          if (target < shortlists.by_boxes.labels.count())
                            shortlists.count(target, part, lanes, team, area, intersection);
                          area = team_sum(team, area);
                          intersection = team_sum(team, intersection);
                          if (!team.is_leader()) return;
                          lanes.store(shortlists.lists[target].areas[part].data(), area);
                          lanes.store(shortlists.lists[target].intersections[part].data(), intersection);
                        });
    assign_targets<S>(
        launch, op.align,
        MaskOverlap<S>{{}, op.align.grid, shortlists.lists, launch.in<int>(op.position(In::areas)).data});
  }
};

const RegisterKernels<MaskAlignKernel> mask_align_kernels;

}  // namespace
}  // namespace yoke
