nc: 3
anchors: [[12, 12, 20, 20, 32, 32]]
backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [32, 3, 2, None, 2]]
  - [-1, 1, Shuffle, [2]]
  - [-1, 1, Conv, [64, 3, 2, None, 2]]
head:
  - [[3], 1, Detect, [nc, anchors]]
