"""A model whose file defines its own blocks is trained, stored and exported like any other."""

import unittest
from pathlib import Path

from test_commands import DEVICE, ON_GPU, TRAIN, CommandTest

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/own_blocks.yaml"
# Forks often build a layer that they never call.
WITH_AN_IDLE_LAYER = """\
nc: 3
modules:
  C3k2_Idle:
    args: c2
    layers:
      idle: [x, 1, Conv, [c2]]
      cv: [x, 1, Conv, [c2, 3, 2]]
      gamma: [cv, 1, Scale, [1, [1]]]
backbone: [[-1, 3, C3k2_Idle, [16]]]
head: [[[0], 1, Detect, [nc]]]
"""


class OwnBlocks(CommandTest):
    def test_a_checkpoint_holds_the_definitions(self):
        (self.folder / "small.yaml").write_text(EXAMPLE.read_text())
        run = self.result(f"{TRAIN} --epochs 1 --noplots")["save_dir"]
        parameters = self.result("info --cfg small.yaml")["parameters"]
        (self.folder / "small.yaml").unlink()
        weights = f"--weights {run}/weights/last.safetensors"
        self.assertEqual(self.result(f"info {weights}")["parameters"], parameters)
        self.assertEqual(self.result(f"val {weights} --data shapes/data.yaml {DEVICE}")["images"], 3)
        self.assert_refused(f"export {weights} --output model.pt", "layer 3 is CSP", ".onnx")

    @unittest.skipIf(ON_GPU, "needs a device for each rank")
    def test_ranks_train_a_block_with_a_layer_that_nothing_reads(self):
        (self.folder / "small.yaml").write_text(WITH_AN_IDLE_LAYER)
        self.result(f"{TRAIN} --epochs 1 --noplots --nproc-per-node 2")
        weights = self.weights("exp")
        self.assertIn(b"model.0.2.idle.conv.weight", weights)
        # YOLO11's head has pairs of convolutions where YOLOv8's has one.
        self.assertIn(b"model.1.cv3.0.0.1.conv.weight", weights)


if __name__ == "__main__":
    unittest.main()
