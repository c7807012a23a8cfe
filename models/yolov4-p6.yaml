# YOLOv4-P6, after Wang, Bochkovskiy and Liao (arXiv:2011.08036).
# Each layer is [from, number, module, args].

nc: 80
depth_multiple: 1.0
width_multiple: 1.0
anchors:
  - [13, 17, 31, 25, 24, 51, 61, 45]
  - [61, 45, 48, 102, 119, 96, 97, 189]
  - [97, 189, 217, 184, 171, 384, 324, 451]
  - [324, 451, 545, 357, 616, 618, 1024, 1024]

backbone:
  - [-1, 1, Conv, [32, 3, 1]]
  - [-1, 1, Conv, [64, 3, 2]]
  - [-1, 1, BottleneckCSP, [64]]
  - [-1, 1, Conv, [128, 3, 2]]
  - [-1, 3, BottleneckCSP, [128]]
  - [-1, 1, Conv, [256, 3, 2]]
  - [-1, 15, BottleneckCSP, [256]]
  - [-1, 1, Conv, [512, 3, 2]]
  - [-1, 15, BottleneckCSP, [512]]
  - [-1, 1, Conv, [1024, 3, 2]]
  - [-1, 7, BottleneckCSP, [1024]]
  - [-1, 1, Conv, [1024, 3, 2]]
  - [-1, 7, BottleneckCSP, [1024]]

head:
  - [-1, 1, SPPCSP, [512]]  # 13
  - [-1, 1, Conv, [512, 1, 1]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [-6, 1, Conv, [512, 1, 1]]
  - [[-1, -2], 1, Concat, [1]]
  - [-1, 3, BottleneckCSP2, [512]]  # 18
  - [-1, 1, Conv, [256, 1, 1]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [-13, 1, Conv, [256, 1, 1]]
  - [[-1, -2], 1, Concat, [1]]
  - [-1, 3, BottleneckCSP2, [256]]  # 23
  - [-1, 1, Conv, [128, 1, 1]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [-20, 1, Conv, [128, 1, 1]]
  - [[-1, -2], 1, Concat, [1]]
  - [-1, 3, BottleneckCSP2, [128]]
  - [-1, 1, Conv, [256, 3, 1]]  # 29
  - [-2, 1, Conv, [256, 3, 2]]
  - [[-1, 23], 1, Concat, [1]]
  - [-1, 3, BottleneckCSP2, [256]]
  - [-1, 1, Conv, [512, 3, 1]]  # 33
  - [-2, 1, Conv, [512, 3, 2]]
  - [[-1, 18], 1, Concat, [1]]
  - [-1, 3, BottleneckCSP2, [512]]
  - [-1, 1, Conv, [1024, 3, 1]]  # 37
  - [-2, 1, Conv, [512, 3, 2]]
  - [[-1, 13], 1, Concat, [1]]
  - [-1, 3, BottleneckCSP2, [512]]
  - [-1, 1, Conv, [1024, 3, 1]]  # 41
  - [[29, 33, 37, 41], 1, Detect, [nc, anchors]]
