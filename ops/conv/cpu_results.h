#pragma once

#include "engine/portable.h"
#include "ops/activation/cpu.h"

namespace yoke {

/// Where a correlation's results go, and what happens to them there.
template <class T>
struct Results {
  Rows<T> rows;
  /// To what is there.
  bool add = false;
  /// Both or neither are null.
  const ActivatePixels<T>* activate = nullptr;
  const T* bias = nullptr;

  /// For `count` complete channels from `channel` on, which lie at `offset` from each of `pixels`.
  void finish(std::span<T* const> pixels, int64_t offset, int64_t channel, int64_t count) const {
    if (activate != nullptr) (*activate)(pixels, offset, count, bias + channel);
  }
};

}  // namespace yoke
