#include "engine/kernel.h"

#include "ops/keypoint_align/op.h"
#include "ops/task_align/assigner.h"

namespace yoke {
namespace {

template <class S>
struct KeypointOverlap : UprightBoxes<S> {
  using T = Real<S>;
  /// Early in training, the sixth power of an OKS can be too small for float32. Its target would get no
  /// point.
  using Alignment = double;

  Heads<const S> heads;
  Rows<const T> keypoints;
  /// For each target, a bit for each level.
  int* open_levels;
  int count, values_per_keypoint;
  double area_ratio;

  YOKE_HD bool allows_level(int target, int level) const { return (open_levels[target] >> level & 1) != 0; }

  YOKE_HD T assigner_iou(int target, const Box<T>& box, const AnchorGrid::Cell& cell, const T* sides,
                         T stride, const IouEpsilons& epsilons) const {
    const AnchorGrid::Level& map = heads.grid.levels[cell.level];
    // The distances are in cells, and the box is in pixels.
    const T scale = stride * stride / (box.width * box.height * static_cast<T>(area_ratio) + T(1e-9));
    const S* values = heads[cell];
    T sum = 0;
    int visible = 0;
    for (int k = 0; k < count; ++k, values += values_per_keypoint) {
      const T* label = keypoints[int64_t{target} * count + k];
      if (label[2] <= 0) continue;
      const T dx =
          decode_keypoint(static_cast<T>(values[0]), cell.x, true) - label[0] * static_cast<T>(map.width);
      const T dy =
          decode_keypoint(static_cast<T>(values[1]), cell.y, true) - label[1] * static_cast<T>(map.height);
      sum += std::exp(-(dx * dx + dy * dy) * label[2] * scale);
      ++visible;
    }
    if (visible == 0) return UprightBoxes<S>::assigner_iou(target, box, cell, sides, stride, epsilons);
    return sum / static_cast<T>(visible);
  }
};

template <class T>
YOKE_HD int levels_that_suit(const AnchorGrid& grid, const Box<T>& box) {
  const T side = std::sqrt(box.width * box.height);
  int finest = grid.levels[0].stride;
  int coarsest = finest;
  for (int level = 1; level < grid.level_count; ++level) {
    finest = std::min(finest, grid.levels[level].stride);
    coarsest = std::max(coarsest, grid.levels[level].stride);
  }
  int levels = 0;
  for (int level = 0; level < grid.level_count; ++level) {
    const int stride = grid.levels[level].stride;
    if ((stride == finest || side >= KeypointAlign::fewest_strides * stride) &&
        (stride == coarsest || side <= KeypointAlign::most_strides * stride))
      levels |= 1 << level;
  }
  return levels;
}

template <class S>
struct KeypointAlignKernel {
  using T = Real<S>;
  KeypointAlign op;

  size_t workspace_bytes(const Node& node) const {
    const int64_t capacity = node.input_types[LabelInputs::targets].rows();
    return assigner_workspace_bytes(op.align, capacity) + capacity * sizeof(int);
  }

  void run(const Launch& launch) const {
    const int64_t capacity = launch.input(LabelInputs::targets).type.rows();
    int* open_levels = launch.workspace<int>(assigner_workspace_bytes(op.align, capacity));
    const auto plain = make_assigner<S>(launch, op.align, UprightBoxes<S>{});
    launch.for_each_team(capacity, [=] YOKE_KERNEL(int64_t index, const Team& team) {
      if (index >= plain.labels.count()) return;
      const auto target = static_cast<int>(index);
      int with_points = 0;
      plain.region(target).for_each(team, plain.grid(), plain.labels.image_of(target),
                                    [&](const AnchorGrid::Cell& cell) { with_points |= 1 << cell.level; });
      with_points = team.reduce(with_points, [](int a, int b) { return a | b; });
      const int open = with_points & levels_that_suit(plain.grid(), plain.labels.in_pixels(target));
      if (team.is_leader()) open_levels[target] = open != 0 ? open : with_points;
    });
    const size_t keypoints = op.keypoints_input();
    assign_targets<S>(launch, op.align,
                      KeypointOverlap<S>{{},
                                         input_heads<S>(launch, op.align.grid),
                                         launch.in<T>(keypoints),
                                         open_levels,
                                         static_cast<int>(launch.input(keypoints).type.shape[1]),
                                         op.values_per_keypoint,
                                         op.area_ratio});
  }
};

const RegisterKernels<KeypointAlignKernel> keypoint_align_kernels;

}  // namespace
}  // namespace yoke
