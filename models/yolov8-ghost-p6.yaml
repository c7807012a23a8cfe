# The ghost YOLOv8 for large images, with a fourth level at stride 64.

based_on: yolov8

backbone:
  - [-1, 1, Conv, [64, 3, 2]]
  - [-1, 1, GhostConv, [128, 3, 2]]
  - [-1, 3, C3Ghost, [128, True]]
  - [-1, 1, GhostConv, [256, 3, 2]]
  - [-1, 6, C3Ghost, [256, True]]  # 4
  - [-1, 1, GhostConv, [512, 3, 2]]
  - [-1, 6, C3Ghost, [512, True]]  # 6
  - [-1, 1, GhostConv, [768, 3, 2]]
  - [-1, 3, C3Ghost, [768, True]]  # 8
  - [-1, 1, GhostConv, [1024, 3, 2]]
  - [-1, 3, C3Ghost, [1024, True]]
  - [-1, 1, SPPF, [1024, 5]]  # 11

head:
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 8], 1, Concat, [1]]
  - [-1, 3, C3Ghost, [768]]  # 14
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 6], 1, Concat, [1]]
  - [-1, 3, C3Ghost, [512]]  # 17
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 4], 1, Concat, [1]]
  - [-1, 3, C3Ghost, [256]]  # 20
  - [-1, 1, GhostConv, [256, 3, 2]]
  - [[-1, 17], 1, Concat, [1]]
  - [-1, 3, C3Ghost, [512]]  # 23
  - [-1, 1, GhostConv, [512, 3, 2]]
  - [[-1, 14], 1, Concat, [1]]
  - [-1, 3, C3Ghost, [768]]  # 26
  - [-1, 1, GhostConv, [768, 3, 2]]
  - [[-1, 11], 1, Concat, [1]]
  - [-1, 3, C3Ghost, [1024]]  # 29
  - [[20, 23, 26, 29], 1, Detect, [nc]]
