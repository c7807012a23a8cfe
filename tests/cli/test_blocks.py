"""The library of blocks, as model files name them."""

import unittest
from pathlib import Path

from library_model import LIBRARY_MODEL
from test_commands import DEVICE, ON_GPU, TRAIN, CommandTest

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/blocks.yaml"


class Blocks(CommandTest):
    def write(self, row, sources="-1"):
        """The row follows two layers of 64 channels, which are written as 256."""
        (self.folder / "one.yaml").write_text(
            "nc: 3\nwidth_multiple: 0.25\n"
            f"backbone: [[-1, 1, Conv, [256, 3, 4]], [-1, 1, Conv, [256]], [{sources}, 1, {row}]]\n"
            "head: [[1, 1, Conv, [256]], [[-1], 1, Detect, [nc]]]\n"
        )
        return "info --cfg one.yaml --img 64"

    def parameters(self, row, sources="-1"):
        return self.result(self.write(row, sources))["parameters"] - self.plain

    def test_gradcheck_passes_on_the_device(self):
        # On a CPU, test_research.py checks all of them.
        names = "ECA CoordAtt EMA SimAM ShuffleAttention BiFPN_Add SwinTransformerBlock" if ON_GPU else "ECA"
        for subject in self.result(f"gradcheck {names} --no-timing {DEVICE}")["subjects"]:
            self.assertEqual(len(subject["checks"]), 4 if ON_GPU else 2, subject)

    def test_a_model_of_every_block_trains_and_validates(self):
        (self.folder / "small.yaml").write_text(LIBRARY_MODEL.replace("[0.0]", "[0.2]"))
        run = self.result(f"{TRAIN} --epochs 1 --noplots --optimizer MuSGD --img 32 --batch-size 10")["save_dir"]
        weights = f"--weights {run}/weights/last.safetensors"
        self.assertEqual(self.result(f"val {weights} --data shapes/data.yaml {DEVICE}")["images"], 3)
        self.assert_refused(f"export {weights} --output model.pt", "layer 0 is conv_bn_hswish", "Ultralytics", ".onnx")

    @unittest.skipIf(ON_GPU, "needs no GPU")
    def test_the_ways_to_write_a_block_give_the_same_block(self):
        self.plain = self.result(self.write("nn.Identity, []"))["parameters"]
        coordinate = 64 * 16 + 16 + 2 * 16 + 2 * (16 * 64 + 64)
        mobile = 64 * 96 + 96 * 25 + 96 * 64 + 2 * (96 + 96 + 64) + (96 * 24 + 24) + (24 * 96 + 96)
        for name, rows, expected in (
            ("ECA", ["[]", "[256]", "[64, 3]", "[1024]"], 3),
            ("ECAAttention", ["[7]", "[256, 7]", "[256, 256, 7]"], 7),
            ("CA", ["[4]", "[64, 4]", "[256, 4]", "[256, 256, 4]", "[None, 4]"], coordinate),
            ("EMA", ["[]", "[8]", "[256]", "[256, 8]"], 2 * 8 + (8 * 8 + 8) + (9 * 8 * 8 + 8)),
            ("SimAM", ["[]", "[1e-4]", "[512]", "[256, 0.001]"], 0),
            ("ShuffleAttention", ["[]", "[256]", "[256, 16, 8]"], 6 * 4),
            ("GAM", ["[256, True]", "[256, 256, True, 4]"], 2 * 64 * 16 + 3 * 80 + 2 * 49 * 16 * 16),
            ("PConv", ["[]", "[256]", "[256, 4]"], 9 * 16 * 16),
            ("SPDConv", ["[32]", "[32, 3]", "[32, 3, 2]"], 9 * 256 * 8 + 16),
            ("MobileNetV3", ["[256, 96, 5, 1, 1, 0]", "[256, 5, 96, True, False, 1]"], mobile),
            ("nn.GroupNorm", ["[8]", "[8, 64]", "[8, 256, 1e-6]"], 128),
        ):
            for row in rows:
                self.assertEqual(self.parameters(f"{name}, {row}"), expected, f"{name}, {row}")
        self.assertEqual(self.parameters("BiFPN_Add2, []", "[0, 1]"), 2)
        self.assertEqual(self.parameters("BiFPN_Add2, [64, 64]", "[0, 1]"), 2 + 64 * 64 + 64)
        self.parameters("EMA, [256, 16]")
        self.assertIn("model.2 is EMA [256, 16], read as 64 channels and 16 groups.", self.said)
        self.assertGreater(self.result(f"info --cfg {EXAMPLE}")["parameters"], 2e6)

    @unittest.skipIf(ON_GPU, "needs no GPU")
    def test_a_row_with_no_reading_or_with_two_is_refused(self):
        for row, mention in (
            ("CoordAtt, [512]", "write None for the channels"),
            ("CoordAtt, [512, 32]", "keeps its input's 64 channels"),
            ("ECA, [256, 4]", "must be odd"),
            ("EMA, [256, 5]", "cannot be divided into 5 groups"),
            ("SimAM, [256, 2]", "lambda"),
            ("ShuffleAttention, [256, 16]", "write [None, None, 16]"),
            ("PConv, [256, 3]", "looks like a kernel"),
            ("SPDConv, [256, 1]", "write [256, 1, 1]"),
            ("RepVGGBlock, [256, 256]", "kernel must be 3"),
            ("MobileNetV3, [256, 3, 1]", "expanded channels"),
            ("Shuffle_Block, [128, 1]", "must keep its input's 64 channels"),
            ("SwinTransformerBlock, [256, 5]", "among 5 heads"),
            ("BiFPN_Add, []", "two or more layers"),
            ("nn.Upsample, [None, 2, bicubic]", "bilinear"),
            ("nn.Upsample, [None, 2, bilinear, True]", "align_corners"),
            ("nn.ConvTranspose2d, [256, 2, 2, 0, 0, 2]", "depthwise"),
            ("nn.ConvTranspose2d, [65536, 60000]", "weights"),
            ("Conv, [256, 3, [1, 2]]", "the same for height and width"),
        ):
            self.assert_refused(self.write(row), "layer 2", mention)
        self.assert_refused(self.write("BiFPN_Concat2, [256]", "[0, 1]"), "dimension 1")


if __name__ == "__main__":
    unittest.main()
