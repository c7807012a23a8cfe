#include "data/augment/pixel_rows.h"

#include <algorithm>
#include <cstring>

// Highway includes this file again for each instruction set. Fewer of them compile sooner.
#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_AVX3_DL)
#endif
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "data/augment/pixel_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace yoke::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::CappedTag<float, 16>;
using IntTag = hn::RebindToSigned<FloatTag>;
using PixelTag = hn::RebindToUnsigned<FloatTag>;
using Floats = hn::Vec<FloatTag>;
using Pixels = hn::Vec<PixelTag>;

HWY_INLINE Floats all(float value) {
  return hn::Set(FloatTag(), value);
}

/// Adding this to a float below 2^22 rounds it to an integer, which is then in the low bits of the sum.
constexpr float rounder = 0x1.8p23F;

HWY_INLINE hn::Vec<IntTag> rounded_product(Floats a, Floats b) {
  const PixelTag bits;
  return hn::BitCast(
      IntTag(), hn::Sub(hn::BitCast(bits, hn::MulAdd(a, b, all(rounder))), hn::BitCast(bits, all(rounder))));
}

HWY_INLINE Pixels even_bytes(Pixels pixels) {
  return hn::And(pixels, hn::Set(PixelTag(), 0x00FF00FF));
}

HWY_INLINE Pixels odd_bytes(Pixels pixels) {
  return even_bytes(hn::ShiftRight<8>(pixels));
}

/// Interpolates linearly between two pairs of bytes at once, which lie in bits 0-7 and 16-23 of each lane.
/// The weight of `to` is in 256ths. A negative difference borrows from the upper byte, and the sum gives that
/// back.
HWY_INLINE Pixels mix(Pixels from, Pixels to, Pixels weight) {
  const Pixels rounded = hn::Add(hn::ShiftLeft<8>(from), hn::Set(PixelTag(), 0x00800080));
  return odd_bytes(hn::Add(rounded, hn::Mul(hn::Sub(to, from), weight)));
}

/// Gather instructions are slower than plain loads on most CPUs. So a run of pixels is sampled in three
/// passes: vectors compute where each pixel is, scalar loads fetch its neighbours, and vectors interpolate
/// them.
struct Run {
  static constexpr int length = 128;

  /// Of each pixel's upper left neighbour in the source, in bytes.
  HWY_ALIGN int32_t offsets[length];
  /// The weights of its right and of its lower neighbours, in 256ths.
  HWY_ALIGN uint32_t across[length];
  HWY_ALIGN uint32_t down[length];
  /// Eight bytes for each pixel, which begin with its two neighbours in the row above or below.
  HWY_ALIGN uint32_t above[2 * length];
  HWY_ALIGN uint32_t below[2 * length];
};

HWY_INLINE void locate(const RowSource& source, const RowPath& path, int first, int count, Run& run) {
  const IntTag ints;
  const PixelTag tag;
  const auto origin = hn::Set(ints, source.top * source.stride + 3 * source.left);
  const auto stride = hn::Set(ints, source.stride);
  const bool is_affine = path.step[2] == 0;
  const Floats even_scale = all(256 / path.start[2]);
  Floats x = hn::Iota(FloatTag(), static_cast<float>(first));
  for (int i = 0; i < count; i += static_cast<int>(hn::Lanes(tag))) {
    const Floats scale =
        is_affine ? even_scale : hn::Div(all(256), hn::MulAdd(x, all(path.step[2]), all(path.start[2])));
    // Clamping the integers keeps even a NaN within the source.
    const auto u = hn::Clamp(rounded_product(hn::MulAdd(x, all(path.step[0]), all(path.start[0])), scale),
                             hn::Set(ints, 256 * source.left), hn::Set(ints, 256 * source.right));
    const auto v = hn::Clamp(rounded_product(hn::MulAdd(x, all(path.step[1]), all(path.start[1])), scale),
                             hn::Set(ints, 256 * source.top), hn::Set(ints, 256 * source.bottom));
    const auto column = hn::ShiftRight<8>(u);
    const auto in_row = hn::Add(hn::Add(column, column), hn::Sub(column, origin));
    hn::Store(hn::Add(hn::Mul(hn::ShiftRight<8>(v), stride), in_row), ints, run.offsets + i);
    hn::Store(hn::And(hn::BitCast(tag, u), hn::Set(tag, 255)), tag, run.across + i);
    hn::Store(hn::And(hn::BitCast(tag, v), hn::Set(tag, 255)), tag, run.down + i);
    x = hn::Add(x, all(static_cast<float>(hn::Lanes(tag))));
  }
}

HWY_INLINE void mix_neighbours(const uint32_t* pairs, Pixels weight, Pixels& red_blue, Pixels& green) {
  Pixels left;
  Pixels rest;
  hn::LoadInterleaved2(PixelTag(), pairs, left, rest);
  const Pixels right = hn::Or(hn::ShiftRight<24>(left), hn::ShiftLeft<8>(rest));
  red_blue = mix(even_bytes(left), even_bytes(right), weight);
  green = mix(odd_bytes(left), odd_bytes(right), weight);
}

void sample(const RowSource& given_source, const RowPath& given_path, int begin, int end, uint32_t* row) {
  // Copies, so that the compiler knows that no store changes them.
  const RowSource source = given_source;
  const RowPath path = given_path;
  const PixelTag tag;
  const auto lanes = static_cast<int>(hn::Lanes(tag));
  const int last_offset = (source.bottom - source.top) * source.stride + 3 * (source.right - source.left);
  Run run;
  for (int first = begin; first < end; first += Run::length) {
    const int count = std::min(Run::length, end - first);
    const int whole_vectors = (count + lanes - 1) / lanes * lanes;
    locate(source, path, first, count, run);
    const uint8_t* next_row = source.pixels + source.stride;
    for (int i = 0; i < count; i += 16) {
      const int later = std::clamp(run.offsets[i] + path.bytes_ahead, 0, last_offset);
      __builtin_prefetch(source.pixels + later);
      __builtin_prefetch(next_row + later);
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < whole_vectors; ++i) {
      const int64_t offset = run.offsets[i];
      std::memcpy(run.above + 2 * i, source.pixels + offset, 8);
      std::memcpy(run.below + 2 * i, next_row + offset, 8);
    }
    for (int i = 0; i < count; i += lanes) {
      Pixels upper_red_blue, upper_green, lower_red_blue, lower_green;
      mix_neighbours(run.above + 2 * i, hn::Load(tag, run.across + i), upper_red_blue, upper_green);
      mix_neighbours(run.below + 2 * i, hn::Load(tag, run.across + i), lower_red_blue, lower_green);
      const Pixels down = hn::Load(tag, run.down + i);
      Pixels result = hn::Or(mix(upper_red_blue, lower_red_blue, down),
                             hn::ShiftLeft<8>(mix(upper_green, lower_green, down)));
      if (i + lanes > count)
        result = hn::IfThenElse(hn::FirstN(tag, count - i), result, hn::LoadU(tag, row + first + i));
      hn::StoreU(result, tag, row + first + i);
    }
  }
}

void blend(uint32_t* row, const uint32_t* other, int count, int other_weight) {
  const PixelTag tag;
  const Pixels weight = hn::Set(tag, other_weight);
  for (int i = 0; i < count; i += static_cast<int>(hn::Lanes(tag))) {
    const Pixels from = hn::LoadU(tag, row + i);
    const Pixels to = hn::LoadU(tag, other + i);
    const Pixels green = hn::ShiftLeft<8>(mix(odd_bytes(from), odd_bytes(to), weight));
    hn::StoreU(hn::Or(mix(even_bytes(from), even_bytes(to), weight), green), tag, row + i);
  }
}

HWY_INLINE Floats low_byte(Pixels pixels) {
  return hn::ConvertTo(FloatTag(), hn::BitCast(IntTag(), hn::And(pixels, hn::Set(PixelTag(), 255))));
}

/// The hue in OpenCV's units of two degrees, from -30 to 150.
HWY_INLINE Floats hue_of(Floats red, Floats green, Floats blue, Floats value, Floats chroma) {
  const Floats off_red = hn::IfThenElse(hn::Eq(value, green), hn::MulAdd(all(2), chroma, hn::Sub(blue, red)),
                                        hn::MulAdd(all(4), chroma, hn::Sub(red, green)));
  const Floats turn = hn::IfThenElse(hn::Eq(value, red), hn::Sub(green, blue), off_red);
  return hn::Div(hn::Mul(turn, all(30)), hn::Max(chroma, all(1)));
}

/// Red, green or blue from HSV, in the low byte. `lack` is 0 or less where the hue has all of this primary,
/// and 30 or more where it has none. `raised_value` is the value plus `rounder`.
HWY_INLINE Pixels primary(Floats raised_value, Floats loss_per_step, Floats lack) {
  return hn::BitCast(PixelTag(),
                     hn::NegMulAdd(loss_per_step, hn::Clamp(lack, all(0), all(30)), raised_value));
}

/// Converts to HSV, applies the gains and converts back, in three loops. In one loop, the chain of dependent
/// instructions would be too long for the CPU to overlap the iterations.
void shift(uint32_t* row, int count, const ColourGains& given_gains) {
  const ColourGains gains = given_gains;
  const PixelTag tag;
  const FloatTag floats;
  HWY_ALIGN float hues[Run::length];
  HWY_ALIGN float saturations[Run::length];
  HWY_ALIGN float values[Run::length];
  const auto lanes = static_cast<int>(hn::Lanes(tag));
  for (int first = 0; first < count; first += Run::length) {
    uint32_t* run = row + first;
    const int length = std::min(count - first, Run::length);
    for (int i = 0; i < length; i += lanes) {
      const Pixels pixels = hn::LoadU(tag, run + i);
      const Floats red = low_byte(pixels);
      const Floats green = low_byte(hn::ShiftRight<8>(pixels));
      const Floats blue = low_byte(hn::ShiftRight<16>(pixels));
      const Floats value = hn::Max(red, hn::Max(green, blue));
      const Floats chroma = hn::Sub(value, hn::Min(red, hn::Min(green, blue)));
      hn::Store(hue_of(red, green, blue, value, chroma), floats, hues + i);
      hn::Store(hn::Div(hn::Mul(chroma, all(255)), hn::Max(value, all(1))), floats, saturations + i);
      hn::Store(value, floats, values + i);
    }
    for (int i = 0; i < length; i += lanes) {
      Floats hue = hn::Round(hn::Load(floats, hues + i));
      hue =
          hn::Floor(hn::Mul(hn::IfThenElse(hn::Lt(hue, all(0)), hn::Add(hue, all(180)), hue), all(gains[0])));
      hn::Store(hn::IfThenElse(hn::Lt(hue, all(180)), hue, hn::Sub(hue, all(180))), floats, hues + i);
      const Floats saturation = hn::Mul(hn::Round(hn::Load(floats, saturations + i)), all(gains[1]));
      hn::Store(hn::Min(hn::Floor(saturation), all(255)), floats, saturations + i);
      hn::Store(hn::Min(hn::Floor(hn::Mul(hn::Load(floats, values + i), all(gains[2]))), all(255)), floats,
                values + i);
    }
    for (int i = 0; i < length; i += lanes) {
      const Floats hue = hn::Load(floats, hues + i);
      const Floats value = hn::Load(floats, values + i);
      const Floats loss = hn::Mul(hn::Mul(value, hn::Load(floats, saturations + i)), all(1.0F / (255 * 30)));
      const Floats raised = hn::Add(value, all(rounder));
      const Pixels red = primary(raised, loss, hn::Sub(all(60), hn::Abs(hn::Sub(hue, all(90)))));
      const Pixels green = primary(raised, loss, hn::Sub(hn::Abs(hn::Sub(hue, all(60))), all(30)));
      const Pixels blue = primary(raised, loss, hn::Sub(hn::Abs(hn::Sub(hue, all(120))), all(30)));
      const Pixels green_blue =
          hn::Or(hn::ShiftLeft<8>(hn::And(green, hn::Set(tag, 255))), hn::ShiftLeft<16>(blue));
      hn::StoreU(hn::Or(hn::And(red, hn::Set(tag, 255)), green_blue), tag, run + i);
    }
  }
}

void pack(const uint32_t* row, int count, uint8_t* rgb) {
  const hn::CappedTag<uint8_t, 64> tag;
  const auto lanes = static_cast<int>(hn::Lanes(tag));
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    hn::Vec<decltype(tag)> red, green, blue, unused;
    hn::LoadInterleaved4(tag, reinterpret_cast<const uint8_t*>(row + i), red, green, blue, unused);
    hn::StoreInterleaved3(red, green, blue, tag, rgb + 3 * i);
  }
  for (; i < count; ++i) std::memcpy(rgb + 3 * i, row + i, 3);
}

}  // namespace yoke::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace yoke {

HWY_EXPORT(sample);
HWY_EXPORT(blend);
HWY_EXPORT(shift);
HWY_EXPORT(pack);

void sample_row(const RowSource& source, const RowPath& path, int begin, int end, uint32_t* row) {
  HWY_DYNAMIC_DISPATCH(sample)(source, path, begin, end, row);
}

void blend_rows(uint32_t* row, const uint32_t* other, int count, int other_weight) {
  HWY_DYNAMIC_DISPATCH(blend)(row, other, count, other_weight);
}

void shift_colours(uint32_t* row, int count, const ColourGains& gains) {
  HWY_DYNAMIC_DISPATCH(shift)(row, count, gains);
}

void pack_row(const uint32_t* row, int count, uint8_t* rgb) {
  HWY_DYNAMIC_DISPATCH(pack)(row, count, rgb);
}

}  // namespace yoke
#endif
