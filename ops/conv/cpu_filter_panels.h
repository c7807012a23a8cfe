#pragma once

#include "ops/conv/cpu_micro_kernel.h"
#include "ops/conv/cpu_tiles.h"

namespace yoke {

/// Where a correlation finds its weights: element (tap row, tap column, in, out) is at `first` plus
/// each index times its step. It multiplies them as panels, each of which is [tap][in][out].
struct FilterLayout {
  /// Some of the input channels of one tap, in the panel of `outs` channels from `out` on.
  struct Part {
    int64_t row, column, in, ins, out, outs;
  };
  int64_t first, row_step, column_step, in_step, out_step;
  /// Whether it has been turned into panels beforehand.
  bool is_packed = false;

  static FilterLayout of(const Shape& ohwi, bool is_packed) {
    return {0, ohwi[2] * ohwi[3], ohwi[3], 1, ohwi[1] * ohwi[2] * ohwi[3], is_packed};
  }

  /// The part as [in][out], with zeros after the last output up to a whole vector: where it lies, or else in
  /// `room`.
  template <class T>
  const T* panel(const T* filter, const Part& part, T* room) const {
    const T* from = locate(filter, part);
    if (is_packed) return from;
    const Rows<T> to{room, width<T>(part)};
    if (part.outs < to.pitch) std::fill(to[0], to[part.ins], T{0});
    if (out_step == 1) {
      copy_pixels<T>({from, in_step}, to, part.ins, part.outs);
    } else {
      transpose<T>({from, out_step}, to, part.outs, part.ins);
    }
    return room;
  }

  template <class T>
  void look_ahead(const T* filter, const Part& part, Lookahead& ahead) const {
    const T* from = locate(filter, part);
    if (is_packed) return ahead.add<T>({from, width<T>(part)}, part.ins, width<T>(part));
    if (out_step == 1) return ahead.add<T>({from, in_step}, part.ins, part.outs);
    ahead.add<T>({from, out_step}, part.outs, part.ins);
  }

  /// Writes the whole panel from output `column` on. `sides` are in OHWI order.
  template <class T>
  void pack(const T* filter, const std::array<int64_t, 4>& sides, int64_t column, T* to) const {
    const auto [outs, height, across, ins] = sides;
    for (int64_t tap = 0; tap < height * across; ++tap) {
      const Part part{tap / across, tap % across, 0, ins, column, std::min(panel_width<T>, outs - column)};
      panel(filter, part, to + tap * ins * width<T>(part));
    }
  }

 private:
  template <class T>
  static int64_t width(const Part& part) {
    return round_up(part.outs, Pack<T>::width);
  }
  template <class T>
  const T* locate(const T* filter, const Part& part) const {
    const int64_t within = part.row * row_step + part.column * column_step + part.in * in_step;
    return filter + first + part.out * out_step + within * (is_packed ? width<T>(part) : 1);
  }
};

}  // namespace yoke
