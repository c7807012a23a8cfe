#pragma once

#include "engine/autograd.h"

/// (x) -> its channels dealt out of `groups` equal runs in turn, as in ShuffleNet (arXiv:1707.01083).
struct Shuffle {
  static constexpr auto name = "shuffle";
  static constexpr bool is_cheap = true;
  int groups;

  yoke::Types infer(const yoke::Types& inputs) const {
    yoke::require_inputs(inputs, 1);
    yoke::require(inputs[0].channels() % groups == 0, "cannot split {} channels into {} groups",
                  inputs[0].channels(), groups);
    return inputs;
  }

  /// Shuffling by the length of a run undoes it.
  void gradient(yoke::Backward& b) const {
    b.add(0, yoke::emit(Shuffle{static_cast<int>(b.input(0).channels()) / groups}, {b.output_grad()}));
  }
};
