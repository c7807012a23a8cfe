#pragma once

namespace yoke {

struct BoxStyle {
  /// By default, it grows with the image. The text grows with it.
  int thickness = 0;
  bool names = true, scores = true;
};

}  // namespace yoke
