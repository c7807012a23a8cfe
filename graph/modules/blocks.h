#pragma once
// What the builders of several families share.

#include "graph/module_tree.h"
#include "graph/modules.h"
#include "ops/max_pool/op.h"

namespace yoke {

/// `channels` times a module's expansion, rounded down.
int64_t hidden_width(int64_t channels, double expansion);

/// What the inner blocks of a CSP module are built from.
struct Inner {
  int64_t channels;
  double expansion = 1;
  bool shortcut = true;
  int groups = 1;
  int first_kernel = 1;
};

/// nn.MaxPool2d.
Value pool(const Scope& scope, Value x, const PoolAxis& window);
/// x + y, where that is asked for and their channels allow it. The module at `scope` notes which as `add`.
Value with_shortcut(const Scope& scope, Value x, Value y, bool shortcut);
Value bottleneck(const Scope& scope, Value x, const Inner& inner);
/// Half of the channels come from a cheap depthwise convolution of the other half (arXiv:1911.11907).
Value ghost_conv(const Scope& scope, Value x, int64_t channels, const ConvSettings& settings = {});
Value ghost_bottleneck(const Scope& scope, Value x, int64_t channels, int kernel = 3, int stride = 1);
/// Conv with as many groups as the channels allow.
Value depthwise_conv(const Scope& scope, Value x, int64_t channels, ConvSettings settings);
Value transformer(const Scope& scope, Value x, int heads, int layers);
/// Scaled dot-product attention between all pixels of NHWC maps, whose channels are divided among `heads`.
/// With several `areas`, the pixels form that many equal runs, row by row, which attend only within
/// themselves.
Value attend(Value queries, Value keys, Value values, int heads, int areas = 1);

/// From the arguments of a .cfg file's convolution: [filters, size, stride, padding, groups, dilation, ...]
ConvSettings darknet_conv_settings(const Arguments& arguments);

}  // namespace yoke
