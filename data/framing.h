#pragma once

namespace yoke {

/// How an image of any proportions becomes a network's input.
enum class Framing {
  /// All of it is kept, and padded. Training warps it at random.
  letterbox,
  /// It is scaled to cover the input, and its centre is kept. Training crops it at random.
  crop
};

}  // namespace yoke
