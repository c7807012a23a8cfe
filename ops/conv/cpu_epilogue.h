#pragma once

#include "engine/portable.h"
#include "ops/activation/cpu.h"

namespace yoke {

/// Where a convolution's results go, and what is applied to them while they are still in cache.
template <class T>
struct Epilogue {
  Rows<T> output;
  /// Whether the results are added to what `output` holds.
  bool add = false;
  /// Both or neither are null.
  const ActivatePixels<T>* activate = nullptr;
  const T* bias = nullptr;

  /// Applies the bias and the activation to `count` finished channels, from `channel` on. They lie at
  /// `offset` from each of `pixels`.
  void apply(std::span<T* const> pixels, int64_t offset, int64_t channel, int64_t count) const {
    if (activate != nullptr) (*activate)(pixels, offset, count, bias + channel);
  }
};

}  // namespace yoke
