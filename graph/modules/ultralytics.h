#pragma once
// What the modules of YOLOv8 share with those of the later families.

#include "graph/modules/blocks.h"
#include "ops/attention/op.h"

namespace yoke {

using InnerBlock = std::function<Value(const Scope&, Value)>;

/// The first (0) or second (1) half of the channels.
Value half_of(Value both, int which);
/// The layer's `cv1`, whose result has two halves of the hidden width.
Value both_halves(const Layer& layer, double expansion);
/// C2f's frame. It runs blocks on the second half, and joins both halves with the output of every block.
Value keep_every_block(const Layer& layer, double expansion, const InnerBlock& block);
/// C3's frame. `count` blocks run on one branch of half the width, which then joins a second branch.
Value csp_block(const Scope& scope, Value x, int64_t channels, int count, const InnerBlock& block);
/// C3k: a C3 with two bottlenecks of 3x3 convolutions.
Value c3k(const Scope& scope, Value x, bool shortcut, int groups);

/// The attention of YOLO11 and YOLO12, with `qkv` before it and `proj` after it. `pe`, a depthwise
/// convolution of the values, serves as the positional encoding.
Value attention_with_positions(const Scope& scope, Value x, const SelfAttention& attention,
                               int position_kernel);
/// Adds self-attention, and then a two-layer MLP.
Value attention_then_mlp(const Scope& scope, Value x);
/// PSA's frame. `block` changes the second half only, and the layer keeps its input's channels.
Value on_second_half(const Layer& layer, const InnerBlock& block);

}  // namespace yoke
