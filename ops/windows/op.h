// The ops of attention within shifted windows (arXiv:2103.14030).
//
//     const Windows windows{.size = 8, .shift = 4};
//     const Value tiles = emit(SplitWindows{windows}, {x});  // [image * window, 8, 8, channel]
//     const Value again = emit(MergeWindows{windows}, {tiles, x});
#pragma once

#include "engine/graph.h"
#include "engine/portable.h"

namespace yoke {

/// Square windows over a map. The map is padded with zeros at the bottom and right until they fit it, and is
/// then rolled up and to the left by `shift`.
struct Windows {
  int size = 8, shift = 0;

  /// The windows of one image, down and across.
  PixelGrid grid(const TensorType& map) const;
  YOKE_HD int tokens() const { return size * size; }
  /// The number of ways in which two pixels of a window can lie to each other.
  YOKE_HD int offsets() const { return (2 * size - 1) * (2 * size - 1); }
  /// Which of those ways holds for two pixels, numbered by rows.
  YOKE_HD int offset(int key, int query) const {
    return (query / size - key / size + size - 1) * (2 * size - 1) + query % size - key % size + size - 1;
  }

  /// Rolling joins opposite edges of the map in the last row and column of windows. A window's kind is 2 in
  /// that row, plus 1 in that column.
  static constexpr int kinds = 4;
  /// Whether two pixels come from opposite edges, and so must not attend to each other.
  YOKE_HD bool separates(int kind, int key, int query) const {
    const int seam = size - shift;
    return (kind / 2 == 1 && (key / size < seam) != (query / size < seam)) ||
           (kind % 2 == 1 && (key % size < seam) != (query % size < seam));
  }
  /// What is added to the score of such a pair.
  static constexpr int penalty = -100;
};

/// (x) -> its windows, each as an image.
struct SplitWindows {
  static constexpr auto name = "split_windows";
  static constexpr bool is_cheap = true;
  Windows windows;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
};

/// (windows, like) -> the map that they were split from, which has the height and width of `like`.
struct MergeWindows {
  static constexpr auto name = "merge_windows";
  static constexpr bool is_cheap = true;
  Windows windows;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
};

/// (scores, table, like) -> scores + gain * (relative position bias + mask), for the windows of the map
/// `like`. The scores are [image * window, head, key, query], and the table is [offset, head].
struct AddWindowBias {
  static constexpr auto name = "add_window_bias";
  Windows windows;
  double gain = 1;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  Sharing sharing(const Types& /*inputs*/) const { return {.overwrites = {0}}; }
};

/// (dy) -> dtable
struct WindowBiasGrad {
  static constexpr auto name = "window_bias_grad";
  AddWindowBias bias;

  Types infer(const Types& inputs) const;
};

}  // namespace yoke
