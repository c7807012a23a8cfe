#pragma once

#include "ops/activation/op.h"
#include "ops/depthwise/op.h"

namespace yoke {

/// (x, filter, bias) -> activation(depthwise(x, filter) + bias). For inference on a CPU.
struct FusedDepthwise {
  static constexpr auto name = "fused_depthwise";
  Depthwise conv;
  Activation activation;

  Types infer(const Types& inputs) const {
    require_inputs(inputs, 3);
    return BiasActivate{activation}.infer({conv.infer({inputs[0], inputs[1]})[0], inputs[2]});
  }
  double flops(const Types& /*inputs*/, const Types& outputs) const { return conv.flops_for(outputs[0]); }
};

}  // namespace yoke
