#pragma once

#include "graph/onnx/emitters.h"

namespace yoke::onnx {

/// Writes SelfAttention with matrix products and a softmax, which every runtime has.
Name self_attention(const Emission& e);

}  // namespace yoke::onnx
