#pragma once

namespace yoke {

/// How an image of any proportions becomes a network's input.
enum class Framing {
  /// All of it is kept, and padded. Training warps it at random.
  letterbox,
  /// The same with Ultralytics' rounding. Validation rounds the scaled sides up and always scales bilinearly,
  /// and predictions are mapped back by the sizes that were really used.
  ultralytics_letterbox,
  /// It is scaled to cover the input, and its centre is kept. Training crops it at random.
  crop
};

}  // namespace yoke
