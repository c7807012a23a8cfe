# YOLOv9-M (arXiv:2402.13616), in Ultralytics' form, which has no auxiliary head.
# Each layer is [from, number, module, args].

nc: 80

backbone:
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, Conv, [64, 3, 2]]
  - [-1, 1, RepNCSPELAN4, [128, 128, 64, 1]]
  - [-1, 1, AConv, [240]]
  - [-1, 1, RepNCSPELAN4, [240, 240, 120, 1]]  # 4
  - [-1, 1, AConv, [360]]
  - [-1, 1, RepNCSPELAN4, [360, 360, 180, 1]]  # 6
  - [-1, 1, AConv, [480]]
  - [-1, 1, RepNCSPELAN4, [480, 480, 240, 1]]
  - [-1, 1, SPPELAN, [480, 240]]  # 9

head:
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 6], 1, Concat, [1]]
  - [-1, 1, RepNCSPELAN4, [360, 360, 180, 1]]  # 12
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 4], 1, Concat, [1]]
  - [-1, 1, RepNCSPELAN4, [240, 240, 120, 1]]  # 15
  - [-1, 1, AConv, [180]]
  - [[-1, 12], 1, Concat, [1]]
  - [-1, 1, RepNCSPELAN4, [360, 360, 180, 1]]  # 18
  - [-1, 1, AConv, [240]]
  - [[-1, 9], 1, Concat, [1]]
  - [-1, 1, RepNCSPELAN4, [480, 480, 240, 1]]  # 21
  - [[15, 18, 21], 1, Detect, [nc]]
