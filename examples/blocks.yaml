# A detector of about yolo11n's size with every kind of block in docs/blocks.md. It is for the benchmarks, and
# shows how each block is written. It has not been tuned for accuracy.

nc: 80
depth_multiple: 1.0
width_multiple: 0.25

backbone:
  - [-1, 1, conv_bn_hswish, [64, 2]]
  - [-1, 1, RepVGGBlock, [128, 3, 2]]
  - [-1, 1, MobileNetV3, [128, 64, 3, 1, 0, 0]]
  - [-1, 1, SPDConv, [256]]
  - [-1, 2, FasterNetBlock, [256]]
  - [-1, 1, RepVGGBlock, [256]]
  - [-1, 1, CoordAtt, []]  # 6, stride 8
  - [-1, 1, ShuffleNetV2, [512, 2]]
  - [-1, 2, ShuffleNetV2, [512, 1]]
  - [-1, 1, RepVGGBlock, [512]]
  - [-1, 1, EMA, []]  # 10, stride 16
  - [-1, 1, MobileNetV3, [1024, 384, 5, 2, 1, 1]]
  - [-1, 1, C3STR, [1024]]
  - [-1, 1, SPPF, [1024, 5]]
  - [-1, 1, SwinTransformerBlock, [512, 4, 2, 5]]
  - [-1, 1, GAM, []]  # 15, stride 32

head:
  - [-1, 1, nn.ConvTranspose2d, [512, 2, 2]]
  - [[-1, 10], 1, BiFPN_Add2, [512, 512]]
  - [-1, 1, Conv, [256, [1, 5]]]
  - [-1, 1, Conv, [256, [5, 1], 1, None, 1, 1, nn.GELU()]]  # 19
  - [-1, 1, nn.Upsample, [None, 2, bilinear]]
  - [[-1, 6], 1, BiFPN_Concat2, [1]]
  - [-1, 1, C2f, [256]]
  - [-1, 1, SimAM, []]  # 23, stride 8
  - [-1, 1, Conv, [256, 3, 2]]
  - [[-1, 19, 10], 1, BiFPN_Concat3, [1]]
  - [-1, 1, PConv, []]
  - [-1, 1, C2f, [512]]
  - [-1, 1, ShuffleAttention, []]  # 28, stride 16
  - [-1, 1, Conv, [512, 3, 2]]
  - [[-1, 15], 1, BiFPN_Add, []]
  - [-1, 1, nn.GroupNorm, [8]]
  - [-1, 1, C2f, [1024]]
  - [-1, 1, nn.Dropout, [0.1]]
  - [-1, 1, ECA, []]  # 34, stride 32
  - [[23, 28, 34], 1, Detect, [nc]]
