// A wide pointwise convolution for inference on a CPU, by one level of Strassen's method: two adjacent pixels
// and two halves of the channels take seven products in place of eight.
#pragma once

#include "engine/graph.h"
#include "ops/activation/activation.h"
#include "ops/conv/op.h"

namespace yoke {

/// (filter) -> its seven sums, in the order in which one CPU back end multiplies them
struct PackStrassen {
  static constexpr auto name = "pack_strassen";

  /// Whether the sums pay for themselves, and the channels halve into whole vectors and panels.
  static bool suits(const Shape& filter) {
    return filter[0] % 128 == 0 && filter[1] * filter[2] == 1 && filter[3] % 32 == 0 && filter[3] >= 256;
  }
  Types infer(const Types& inputs) const;
};

/// FusedConv, for a filter that PackStrassen has packed.
struct StrassenConv {
  static constexpr auto name = "strassen_conv";
  using In = FusedConv::In;
  Activation activation;

  Types infer(const Types& inputs) const;
  double flops(const Types& inputs, const Types& outputs) const {
    return 2 * static_cast<double>(outputs[0].elements() * inputs[0].channels());
  }
  Sharing sharing(const Types& /*inputs*/) const { return {.overwrites = {In::addend}}; }
};

}  // namespace yoke
