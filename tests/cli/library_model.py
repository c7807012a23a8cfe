"""A small model with every block of docs/blocks.md, in each of its forms. Its maps do not fit its windows."""

LAYERS = [
    "-1, 1, conv_bn_hswish, [16, 2]",
    "-1, 1, CoordAtt, [16, 2]",
    "-1, 1, RepVGGBlock, [16]",
    "-1, 1, RepVGGBlock, [32, 3, 2]",
    "-1, 1, EMA, [32, 4]",
    "-1, 1, ECA, []",
    "-1, 1, SimAM, [0.001]",
    "-1, 1, ShuffleAttention, [32, 16, 4]",
    "-1, 1, GAM, []",
    "-1, 1, GAM, [32, True, 2]",
    "-1, 1, PConv, []",
    "-1, 1, FasterNetBlock, [24]",
    "-1, 1, MobileNetV3, [24, 72, 5, 1, 1, 1]",
    "-1, 1, SwinTransformerBlock, [32, 2, 2, 5]",
    "-1, 1, nn.LayerNorm, []",
    "-1, 1, ShuffleNetV2, [32, 1]",
    "-1, 1, ShuffleNetV2, [48, 2]",
    "-1, 1, nn.GroupNorm, [4]",
    "-1, 1, nn.ConvTranspose2d, [32, [3, 5], 2, [1, 2], 1]",
    "-1, 1, MobileNetV3, [32, 3, 32, 0, 0, 2]",
    "-1, 1, DWConvTranspose2d, [32, 4, 2, 1]",
    "-1, 1, SPDConv, [32]",
    "-1, 1, ConvTranspose, [32]",
    "21, 1, nn.Upsample, [None, 2, bilinear]",
    "[-1, -2, 18], 1, BiFPN_Add3, [32, 32]",
    "[-1, 3], 1, BiFPN_Concat2, [1]",
    "-1, 1, Conv, [32, [1, 5], 1, None, 1, 1, nn.GELU()]",
    "-1, 1, DWConv, [32, [7, 1]]",
    "-1, 1, nn.Conv2d, [32, [3, 1], 1, [1, 0]]",
    "-1, 1, nn.Dropout, [0.0]",
    "[-1, 15], 1, BiFPN_Add, []",
]
LIBRARY_MODEL = "nc: 3\nbackbone:\n{}head:\n  - [[-1, 21], 1, Detect, [nc]]\n".format(
    "".join(f"  - [{layer}]\n" for layer in LAYERS)
)
