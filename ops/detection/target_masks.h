// The ground truth of the ops that work on masks.
//
// `masks` is in int32, and has one of two forms:
//
// - [image, y, x], where k + 1 marks the image's k-th target and 0 the background;
// - if they are separate, [target, y, word], where bit x % 32 of word x / 32 is a pixel.
#pragma once

#include "engine/op.h"
#include "engine/portable.h"

namespace yoke {

struct MaskLayout {
  static constexpr int word_bits = 32;
  int height = 0, width = 0;
  bool is_separate = false;

  TensorType type(int64_t images, int64_t capacity) const {
    return {DType::i32,
            is_separate ? Shape{capacity, height, ceil_div(width, word_bits)} : Shape{images, height, width}};
  }
};

/// The masks as if they were resized to a map of another size, by taking the nearest pixel.
struct TargetMasks {
  Rows<const int> masks;
  const int* starts;
  MaskLayout layout;
  PixelGrid size;

  /// One row of that map. `plane` is an image or, if the masks are separate, a target.
  YOKE_HD const int* row(int plane, int y) const {
    return masks[int64_t{plane} * layout.height + y * layout.height / size.height];
  }
  /// 0 for the background. Otherwise it is the pixel's mark or, if the masks are separate, 1.
  YOKE_HD int mark(const int* row, int x) const {
    const auto column = static_cast<unsigned>(size.width == layout.width ? x : x * layout.width / size.width);
    if (!layout.is_separate) return row[column];
    return row[column / MaskLayout::word_bits] >> column % MaskLayout::word_bits & 1;
  }
  YOKE_HD int plane_of(int target, int image) const { return layout.is_separate ? target : image; }
  YOKE_HD int mark_of(int target, int image) const {
    return layout.is_separate ? 1 : target - starts[image] + 1;
  }
};

}  // namespace yoke
