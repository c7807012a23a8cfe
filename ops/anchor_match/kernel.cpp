#include "ops/anchor_match/op.h"
#include "ops/detection/views.h"

namespace yoke {
namespace {

template <class T>
YOKE_HD bool is_similar_size(T side, T anchor_side, T limit) {
  const T ratio = side / anchor_side;
  return ratio < limit && 1 / ratio < limit;
}

/// Along one axis, the position at `step` (-1, 0 or 1) from the centre's, or -1 if that is not near it.
template <class T>
YOKE_HD int near_position(T centre, int size, int step, T reach, bool repeats) {
  const T from_edge = step < 0 ? centre : static_cast<T>(size) - centre;
  if (step != 0 && !(from_edge > 1 && from_edge - std::floor(from_edge) < reach)) return -1;
  if (step > 0 && !repeats && from_edge == std::floor(from_edge)) return -1;
  return std::max(0, std::min(static_cast<int>(centre + reach * static_cast<T>(step)), size - 1));
}

template <class T>
YOKE_HD Match match_slot(const Labels<T>& labels, int slot, T size_ratio, T reach, bool repeats) {
  const AnchorGrid& grid = labels.grid;
  const int slots = grid.slots_per_target();
  if (slot >= labels.slot_count()) return {-1, 0};
  // An image's slots are ordered by level, offset, anchor and target.
  const auto image = labels.neighbours(slot / slots);
  const int within = slot - image.begin * slots;
  const int target = image.begin + within % (image.end - image.begin);
  const int kind = within / (image.end - image.begin);
  const int anchor = kind % grid.anchors;
  const int offset = kind / grid.anchors % match_offsets;  // centre, left, up, right, down
  const int level = kind / grid.anchors / match_offsets;

  const AnchorGrid::Level& map = grid.levels[level];
  const Box<T> box = labels.box(target, map.width, map.height);
  const T* size = labels.anchor(level, anchor);
  reach *= static_cast<T>(std::min(map.coding.span - 1, 1.0));
  const int step_across = offset % 2 == 1 ? offset - 2 : 0;
  const int step_down = offset > 0 && offset % 2 == 0 ? offset - 3 : 0;
  const int x = near_position(box.x, map.width, step_across, reach, repeats);
  const int y = near_position(box.y, map.height, step_down, reach, repeats);
  if (x < 0 || y < 0 || !is_similar_size(box.width, size[0], size_ratio) ||
      !is_similar_size(box.height, size[1], size_ratio)) {
    return {-1, 0};
  }
  return {grid.index({.level = level, .image = labels.image_of(target), .y = y, .x = x, .anchor = anchor}),
          target};
}

template <class S>
struct MatchAnchorsKernel {
  MatchAnchors op;

  void run(const Launch& launch) const {
    using T = Real<S>;
    const Labels<T> labels(launch, op.grid);
    Match* matches = launch.out<Match>().data;
    const auto size_ratio = static_cast<T>(op.size_ratio);
    const auto reach = static_cast<T>(op.reach);
    const bool repeats = op.repeats_on_grid_lines;
    launch.for_each(launch.output().type.rows(), [=] YOKE_KERNEL(int64_t slot) {
      matches[slot] = match_slot(labels, static_cast<int>(slot), size_ratio, reach, repeats);
    });
  }
};

const RegisterRealKernels<MatchAnchorsKernel> anchor_match_kernels;

}  // namespace
}  // namespace yoke
