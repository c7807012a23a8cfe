// Scaled dot-product attention between the pixels of a map. It keeps no scores for the backward pass, which
// computes them again, so its memory grows with the number of pixels and not with its square.
#pragma once

#include "engine/graph.h"

namespace yoke {

/// (x) -> for each head, softmax(queries * keys' / sqrt(key_width)) * values. The channels of x are, for one
/// head after another, its queries, its keys and its values.
struct SelfAttention {
  static constexpr auto name = "self_attention";
  int heads = 1;
  /// The channels of a head's queries, and of its keys. The rest of its channels are its values.
  int key_width = 1;
  /// The pixels of an image, row by row, form this many equal runs, which attend only within themselves.
  int areas = 1;

  struct Sizes {
    /// The areas of all images, and the pixels in each.
    int64_t runs, length;
    /// The channels of one head in x, and in the result.
    int64_t head_width, value_width;
  };
  Sizes sizes(const TensorType& x) const;
  double scale() const;
  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  double flops(const Types& inputs, const Types& /*outputs*/) const;
};

/// (x, dy) -> dx
struct SelfAttentionGrad {
  static constexpr auto name = "self_attention_grad";
  SelfAttention attention;

  Types infer(const Types& inputs) const;
  /// Without the scores that it computes again.
  double flops(const Types& inputs, const Types& outputs) const {
    return 2 * attention.flops(inputs, outputs);
  }
};

}  // namespace yoke
