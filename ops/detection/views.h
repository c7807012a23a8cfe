// Typed views of the heads and labels that the detection kernels read.
#pragma once

#include "engine/kernel.h"
#include "ops/detection/box.h"
#include "ops/detection/grid.h"
#include "ops/rows.h"

namespace yoke {

/// The heads, or their gradients, addressed by cell.
template <class S>
struct Heads {
  AnchorGrid grid;
  std::array<Rows<S>, AnchorGrid::max_levels> levels{};

  YOKE_HD S* operator[](const AnchorGrid::Cell& cell) const {
    return levels[cell.level][grid.pixel(cell)] + cell.anchor * grid.logits();
  }
};

/// A node's inputs from position `first` on, one for each level.
template <class S>
Heads<const S> input_heads(const Launch& launch, const AnchorGrid& grid, size_t first) {
  Heads<const S> heads{grid};
  for (int level = 0; level < grid.level_count; ++level) heads.levels[level] = launch.in<S>(first + level);
  return heads;
}

/// A node's last inputs.
template <class S>
Heads<const S> input_heads(const Launch& launch, const AnchorGrid& grid) {
  return input_heads<S>(launch, grid, launch.input_count() - grid.level_count);
}

/// A node's outputs from position `first` on, one for each level, filled with zeros.
template <class S>
Heads<S> zeroed_output_heads(const Launch& launch, const AnchorGrid& grid, size_t first) {
  Heads<S> heads{grid};
  for (int level = 0; level < grid.level_count; ++level) {
    heads.levels[level] = launch.out<S>(first + level);
    fill_rows<S>(launch, launch.output(first + level).type, heads.levels[level], 0);
  }
  return heads;
}

template <class S, class T = Real<S>>
YOKE_HD Box<T> read_box(const S* values) {
  return {static_cast<T>(values[0]), static_cast<T>(values[1]), static_cast<T>(values[2]),
          static_cast<T>(values[3])};
}

/// The ground truth of a batch, from a node's `LabelInputs`.
template <class T>
struct Labels {
  struct Range {
    int begin, end;
  };
  AnchorGrid grid;
  const T* anchors;
  Rows<const T> targets;
  const int* starts;

  Labels(const Launch& launch, const AnchorGrid& anchor_grid)
      : grid(anchor_grid),
        anchors(launch.in<T>(LabelInputs::anchors).data),
        targets(launch.in<T>(LabelInputs::targets)),
        starts(launch.in<int>(LabelInputs::starts).data) {}

  YOKE_HD int count() const { return starts[grid.images]; }
  YOKE_HD int slot_count() const { return count() * grid.slots_per_target(); }
  YOKE_HD int image_of(int target) const { return static_cast<int>(targets[target][0]); }
  YOKE_HD int class_of(int target) const { return static_cast<int>(targets[target][1]); }
  /// All the targets of the image that `target` is in.
  YOKE_HD Range neighbours(int target) const {
    const int image = image_of(target);
    return {starts[image], starts[image + 1]};
  }
  /// The target in units of which the image is `width` by `height`.
  YOKE_HD Box<T> box(int target, int width, int height) const {
    const Box<T> unit = read_box(targets[target] + 2);
    const auto across = static_cast<T>(width);
    const auto down = static_cast<T>(height);
    return {unit.x * across, unit.y * down, unit.width * across, unit.height * down};
  }
  YOKE_HD Box<T> in_pixels(int target) const {
    const AnchorGrid::Level& map = grid.levels[0];
    return box(target, map.width * map.stride, map.height * map.stride);
  }
  YOKE_HD const T* anchor(int level, int index) const {
    return anchors + int64_t{2} * (level * grid.anchors + index);
  }
};

}  // namespace yoke
