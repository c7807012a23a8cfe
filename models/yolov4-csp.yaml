# YOLOv4-CSP, after Wang, Bochkovskiy and Liao (arXiv:2011.08036).
# Each layer is [from, number, module, args].

nc: 80
depth_multiple: 1.0
width_multiple: 1.0
anchors:
  - [12, 16, 19, 36, 40, 28]
  - [36, 75, 76, 55, 72, 146]
  - [142, 110, 192, 243, 459, 401]

backbone:
  - [-1, 1, Conv, [32, 3, 1]]
  - [-1, 1, Conv, [64, 3, 2]]
  - [-1, 1, Bottleneck, [64]]
  - [-1, 1, Conv, [128, 3, 2]]
  - [-1, 2, BottleneckCSP, [128]]
  - [-1, 1, Conv, [256, 3, 2]]
  - [-1, 8, BottleneckCSP, [256]]  # 6
  - [-1, 1, Conv, [512, 3, 2]]
  - [-1, 8, BottleneckCSP, [512]]  # 8
  - [-1, 1, Conv, [1024, 3, 2]]
  - [-1, 4, BottleneckCSP, [1024]]

head:
  - [-1, 1, SPPCSP, [512]]  # 11
  - [-1, 1, Conv, [256, 1, 1]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [8, 1, Conv, [256, 1, 1]]
  - [[-1, -2], 1, Concat, [1]]
  - [-1, 2, BottleneckCSP2, [256]]  # 16
  - [-1, 1, Conv, [128, 1, 1]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [6, 1, Conv, [128, 1, 1]]
  - [[-1, -2], 1, Concat, [1]]
  - [-1, 2, BottleneckCSP2, [128]]
  - [-1, 1, Conv, [256, 3, 1]]  # 22
  - [-2, 1, Conv, [256, 3, 2]]
  - [[-1, 16], 1, Concat, [1]]
  - [-1, 2, BottleneckCSP2, [256]]
  - [-1, 1, Conv, [512, 3, 1]]  # 26
  - [-2, 1, Conv, [512, 3, 2]]
  - [[-1, 11], 1, Concat, [1]]
  - [-1, 2, BottleneckCSP2, [512]]
  - [-1, 1, Conv, [1024, 3, 1]]  # 30
  - [[22, 26, 30], 1, Detect, [nc, anchors]]
