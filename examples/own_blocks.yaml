# A small detector that is made of blocks which this file defines. docs/own-blocks.md explains the syntax.
#   yoke train --cfg examples/own_blocks.yaml --data shapes/data.yaml --img 128
nc: 3
scales:
  n: [0.5, 0.25, 1024]
  s: [0.5, 0.5, 1024]

modules:
  # C2f, around any block that takes its channels as the first argument.
  CSP:
    args: c1, c2, n, block, e=0.5
    let:
      c: int(c2 * e)
    layers:
      cv1: [x, 1, Conv, [2 * c]]
      half: [cv1, 1, Chunk, [2, 1]]
      m: [half, n, block, [c]]
      all: [[cv1, m.*], 1, Concat, []]
      cv2: [all, 1, Conv, [c2]]

  # A depthwise convolution, and then one projection that gates another.
  Gated:
    args: c1, c2, k=5, shortcut=True
    layers:
      mix: [x, 1, DWConv, [c1, k]]
      value: [mix, 1, Conv, [c2]]
      logits: [mix, 1, nn.Conv2d, [c2, 1]]
      gate: [logits, 1, nn.Sigmoid, []]
      gated: [[value, gate], 1, Multiply, []]
      gamma: [gated, 1, Scale, [0.5]]
      out: [[gamma, x], shortcut and c1 == c2, Add, []]

  # Two levels, of which each pixel takes a learnt mixture.
  Blend:
    inputs: [fine, coarse]
    layers:
      fit: [coarse, coarse.channels != c1, Conv, [c1]]
      up: [fit, 1, nn.Upsample, [None, 2, nearest]]
      both: [[fine, up], 1, Concat, []]
      logits: [both, 1, nn.Conv2d, [2, 1]]
      shares: [logits, 1, Softmax, [1]]
      first: [shares, 1, Slice, [0, 1]]
      change: [[fine, up], 1, Subtract, []]
      part: [[change, first], 1, Multiply, []]
      out: [[up, part], 1, Add, []]

backbone:
  - [-1, 1, Conv, [64, 3, 2]]
  - [-1, 1, Conv, [128, 3, 2]]
  - [-1, 1, Conv, [128, 3, 2]]
  - [-1, 2, CSP, [128, Bottleneck]]
  - [-1, 1, Conv, [256, 3, 2]]
  - [-1, 4, CSP, [256, Gated]]
head:
  - [[3, 5], 1, Blend, []]
  - [-1, 1, Gated, [128, 3]]
  - [[7, 5], 1, Detect, [nc]]
