# yoke train --cfg model.yaml --data shapes/data.yaml --img 128 --plugin libcenter_head.so
nc: 3
backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, Conv, [48, 3, 2]]
  - [-1, 1, Conv, [48, 3]]
  - [-1, 1, SPPF, [48, 3]]
head:
  - [-1, 1, Conv, [48, 3]]
  - [-1, 1, CenterDetect, []]
