# YOLOv4-P7, after Wang, Bochkovskiy and Liao (arXiv:2011.08036).
# Each layer is [from, number, module, args].

nc: 80
depth_multiple: 1.0
width_multiple: 1.25
anchors:
  - [13, 17, 22, 25, 27, 66, 55, 41]
  - [57, 88, 112, 69, 69, 177, 136, 138]
  - [136, 138, 287, 114, 134, 275, 268, 248]
  - [268, 248, 232, 504, 445, 416, 640, 640]
  - [812, 393, 477, 808, 1070, 908, 1408, 1408]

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
  - [-1, 1, Conv, [1024, 3, 2]]
  - [-1, 7, BottleneckCSP, [1024]]

head:
  - [-1, 1, SPPCSP, [512]]  # 15
  - [-1, 1, Conv, [512, 1, 1]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [-6, 1, Conv, [512, 1, 1]]
  - [[-1, -2], 1, Concat, [1]]
  - [-1, 3, BottleneckCSP2, [512]]  # 20
  - [-1, 1, Conv, [512, 1, 1]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [-13, 1, Conv, [512, 1, 1]]
  - [[-1, -2], 1, Concat, [1]]
  - [-1, 3, BottleneckCSP2, [512]]  # 25
  - [-1, 1, Conv, [256, 1, 1]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [-20, 1, Conv, [256, 1, 1]]
  - [[-1, -2], 1, Concat, [1]]
  - [-1, 3, BottleneckCSP2, [256]]  # 30
  - [-1, 1, Conv, [128, 1, 1]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [-27, 1, Conv, [128, 1, 1]]
  - [[-1, -2], 1, Concat, [1]]
  - [-1, 3, BottleneckCSP2, [128]]
  - [-1, 1, Conv, [256, 3, 1]]  # 36
  - [-2, 1, Conv, [256, 3, 2]]
  - [[-1, 30], 1, Concat, [1]]
  - [-1, 3, BottleneckCSP2, [256]]
  - [-1, 1, Conv, [512, 3, 1]]  # 40
  - [-2, 1, Conv, [512, 3, 2]]
  - [[-1, 25], 1, Concat, [1]]
  - [-1, 3, BottleneckCSP2, [512]]
  - [-1, 1, Conv, [1024, 3, 1]]  # 44
  - [-2, 1, Conv, [512, 3, 2]]
  - [[-1, 20], 1, Concat, [1]]
  - [-1, 3, BottleneckCSP2, [512]]
  - [-1, 1, Conv, [1024, 3, 1]]  # 48
  - [-2, 1, Conv, [512, 3, 2]]
  - [[-1, 15], 1, Concat, [1]]
  - [-1, 3, BottleneckCSP2, [512]]
  - [-1, 1, Conv, [1024, 3, 1]]  # 52
  - [[36, 40, 44, 48, 52], 1, Detect, [nc, anchors]]
