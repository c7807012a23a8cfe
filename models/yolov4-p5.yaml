# YOLOv4-P5, after Wang, Bochkovskiy and Liao (arXiv:2011.08036).
# Each layer is [from, number, module, args].

nc: 80
depth_multiple: 1.0
width_multiple: 1.0
anchors:
  - [13, 17, 31, 25, 24, 51, 61, 45]
  - [48, 102, 119, 96, 97, 189, 217, 184]
  - [171, 384, 324, 451, 616, 618, 800, 800]

backbone:
  - [-1, 1, Conv, [32, 3, 1]]
  - [-1, 1, Conv, [64, 3, 2]]
  - [-1, 1, BottleneckCSP, [64]]
  - [-1, 1, Conv, [128, 3, 2]]
  - [-1, 3, BottleneckCSP, [128]]
  - [-1, 1, Conv, [256, 3, 2]]
  - [-1, 15, BottleneckCSP, [256]]  # 6
  - [-1, 1, Conv, [512, 3, 2]]
  - [-1, 15, BottleneckCSP, [512]]  # 8
  - [-1, 1, Conv, [1024, 3, 2]]
  - [-1, 7, BottleneckCSP, [1024]]

head:
  - [-1, 1, SPPCSP, [512]]  # 11
  - [-1, 1, Conv, [256, 1, 1]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [8, 1, Conv, [256, 1, 1]]
  - [[-1, -2], 1, Concat, [1]]
  - [-1, 3, BottleneckCSP2, [256]]  # 16
  - [-1, 1, Conv, [128, 1, 1]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [6, 1, Conv, [128, 1, 1]]
  - [[-1, -2], 1, Concat, [1]]
  - [-1, 3, BottleneckCSP2, [128]]
  - [-1, 1, Conv, [256, 3, 1]]  # 22
  - [-2, 1, Conv, [256, 3, 2]]
  - [[-1, 16], 1, Concat, [1]]
  - [-1, 3, BottleneckCSP2, [256]]
  - [-1, 1, Conv, [512, 3, 1]]  # 26
  - [-2, 1, Conv, [512, 3, 2]]
  - [[-1, 11], 1, Concat, [1]]
  - [-1, 3, BottleneckCSP2, [512]]
  - [-1, 1, Conv, [1024, 3, 1]]  # 30
  - [[22, 26, 30], 1, Detect, [nc, anchors]]
