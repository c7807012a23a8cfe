// The geometry of the detection ops.
//
// A head is [image, y, x, anchor * (5 + classes)] raw logits: x, y, w, h, objectness, classes. It may
// have unused channels after those.
// A cell is one anchor at one position of one image, numbered through all levels in that memory order.
//
// Labels come in two tensors: `targets` [capacity, 6] holds (image, class, cx, cy, w, h), normalised and
// grouped by image, and `starts` [images + 1] the row at which each image's begin. The number of
// boxes is data, so one plan serves any number.
#pragma once

#include <array>

#include "engine/op.h"
#include "engine/portable.h"

namespace yoke {

constexpr int target_columns = 6;
constexpr int objectness_logit = 4;
constexpr int first_class_logit = 5;
/// A target may match its own position and the four beside it.
constexpr int match_offsets = 5;

/// How four logits stand for a box. With s their sigmoid, the centre is `span * (s - 0.5)` from that of the
/// cell, and a side is the anchor's times (2s)^2.
struct BoxCoding {
  double span = 2;
  /// A side is the anchor's times exp(logit) instead, as in Darknet without `new_coords`.
  bool is_exponential = false;
};

/// The positions of the first inputs of every assigner and loss. An anchor-free one has the predicted
/// distances in place of the anchors.
struct LabelInputs {
  enum { anchors = 0, distances = 0, targets, starts };
};

struct AnchorGrid {
  static constexpr int max_levels = 8;
  struct Level {
    int height, width, stride;
    BoxCoding coding = {};
  };
  struct Cell {
    int level, image, y, x, anchor;
  };

  int images = 0, anchors = 0, classes = 0, level_count = 0;
  std::array<Level, max_levels> levels{};

  YOKE_HD int logits() const { return first_class_logit + classes; }
  YOKE_HD int cells_per_image(int level) const {
    return levels[level].height * levels[level].width * anchors;
  }
  YOKE_HD int first_cell(int level) const {
    int cells = 0;
    for (int i = 0; i < level; ++i) cells += images * cells_per_image(i);
    return cells;
  }
  YOKE_HD int cells() const { return first_cell(level_count); }
  YOKE_HD int pixel(const Cell& c) const {
    return (c.image * levels[c.level].height + c.y) * levels[c.level].width + c.x;
  }
  YOKE_HD int index(const Cell& c) const { return first_cell(c.level) + pixel(c) * anchors + c.anchor; }
  YOKE_HD Cell locate(int cell) const {
    int level = 0;
    for (; cell >= images * cells_per_image(level); ++level) cell -= images * cells_per_image(level);
    const int position = cell / anchors;
    const int line = position / levels[level].width;
    return {level, line / levels[level].height, line % levels[level].height, position % levels[level].width,
            cell % anchors};
  }
  /// Predictions are ordered by image, level, anchor, y and x.
  YOKE_HD int64_t prediction_row(const Cell& c) const {
    int64_t before = 0;
    for (int level = 0; level < level_count; ++level) {
      const int earlier_images = level < c.level ? c.image + 1 : c.image;
      before += int64_t{earlier_images} * cells_per_image(level);
    }
    return before + (int64_t{c.anchor} * levels[c.level].height + c.y) * levels[c.level].width + c.x;
  }
  YOKE_HD int slots_per_target() const { return level_count * match_offsets * anchors; }

  TensorType head_type(DType dtype, int level) const;
  /// Checks that `inputs` holds anchors [level, anchor, 2] in cells, targets and starts, in that order,
  /// and returns the type of their matches.
  TensorType require_labels(const Types& inputs) const;
  /// Checks that `inputs` ends with the heads, from position `first` on.
  void require_heads(const Types& inputs, size_t first) const;
};

/// A candidate pairing. Each target has a slot for every (level, offset, anchor); within an image, slots
/// are ordered by those three and then by target, which is the order that settles ties.
struct Match {
  int cell;  ///< negative in an empty slot
  int target;
};

}  // namespace yoke
