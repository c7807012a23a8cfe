// Lets a CPU kernel activate its results while they are in cache, without being rebuilt for each activation.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "ops/activation/activation.h"

namespace yoke {

/// Replaces the `count` values at `offset` from each of `pixels` by activation(value + bias).
template <class T>
using ActivatePixels =
    std::function<void(std::span<T* const> pixels, int64_t offset, int64_t count, const T* bias)>;

template <class T>
ActivatePixels<T> pixel_activation(const Activation& activation);

}  // namespace yoke
