// Ops that prepare images, whose few channels do not fill a SIMD register.
#pragma once

#include "engine/graph.h"

namespace yoke {

/// (NHWC bytes) -> the bytes divided by 255. Images travel to the device as bytes and are widened there.
/// Deeper images travel as unsigned 16-bit numbers, in a tensor of `i16`, and are divided by 65535.
struct ScalePixels {
  static constexpr auto name = "scale_pixels";
  static constexpr bool is_cheap = true;
  DType dtype = DType::f32;
  /// Converts RGB to one grey channel, with the weights of ITU-R BT.601.
  bool to_grey = false;

  Types infer(const Types& inputs) const;
};

/// (x) -> x with zeros after its last channel, up to `channels`.
struct PadChannels {
  static constexpr auto name = "pad_channels";
  static constexpr bool is_cheap = true;
  int64_t channels = 0;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
};

/// (x) -> each 2x2 square as one pixel: top left, bottom left, top right, bottom right. With
/// `unfold`, the reverse.
struct SpaceToDepth {
  static constexpr auto name = "space_to_depth";
  static constexpr bool is_cheap = true;
  bool unfold = false;
  /// Takes the top right before the bottom left.
  bool by_rows = false;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
};

}  // namespace yoke
