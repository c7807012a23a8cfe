# YOLOv8 made of ghost convolutions (arXiv:1911.11907), with about half of the parameters.

based_on: yolov8

backbone:
  - [-1, 1, Conv, [64, 3, 2]]
  - [-1, 1, GhostConv, [128, 3, 2]]
  - [-1, 3, C3Ghost, [128, True]]
  - [-1, 1, GhostConv, [256, 3, 2]]
  - [-1, 6, C3Ghost, [256, True]]  # 4
  - [-1, 1, GhostConv, [512, 3, 2]]
  - [-1, 6, C3Ghost, [512, True]]  # 6
  - [-1, 1, GhostConv, [1024, 3, 2]]
  - [-1, 3, C3Ghost, [1024, True]]
  - [-1, 1, SPPF, [1024, 5]]  # 9

head:
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 6], 1, Concat, [1]]
  - [-1, 3, C3Ghost, [512]]  # 12
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 4], 1, Concat, [1]]
  - [-1, 3, C3Ghost, [256]]  # 15
  - [-1, 1, GhostConv, [256, 3, 2]]
  - [[-1, 12], 1, Concat, [1]]
  - [-1, 3, C3Ghost, [512]]  # 18
  - [-1, 1, GhostConv, [512, 3, 2]]
  - [[-1, 9], 1, Concat, [1]]
  - [-1, 3, C3Ghost, [1024]]  # 21
  - [[15, 18, 21], 1, Detect, [nc]]
