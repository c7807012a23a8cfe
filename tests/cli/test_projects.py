"""Runs projects as their owners have them: without a validation split, or with weights for a changed model."""

import json
import re
import shutil
import unittest

from test_ranks import RankTest, read_checkpoint

ONE_EPOCH = "train --img 64 --epochs 1 --batch-size 4 --device cpu --noplots"
BACKBONE = """nc: 3
scales: {n: [1.0, 1.0, 512]}
backbone:
  - [-1, 1, Conv, [8, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
"""
BASE = f"""{BACKBONE}  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, C2f, [16]]
  - [-1, 1, Conv, [24, 3, 2]]
head:
  - [[3, 4], 1, Detect, [nc]]
"""
# The new layer 2 has the shapes of the old one, and the head has a new first level.
CHANGED = f"""{BACKBONE}  - [-1, 1, Conv, [16, 3, 1]]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, C2f, [16]]
  - [-1, 1, Conv, [24, 3, 2]]
head:
  - [[2, 4, 5], 1, Detect, [nc]]
"""
DROPOUT = """[net]
[convolutional]
batch_normalize=1
filters=8
size=8
stride=8
activation=leaky
[dropout]
probability={}
[convolutional]
filters=8
activation=linear
[yolo]
anchors=16,16
classes=3
"""


class WithoutValidation(RankTest):
    def counts(self):
        return [int(count) for count in re.search(r"Read (\d+) training.* (\d+) validation", self.said).groups()]

    def test_train_check_and_val_hold_out_the_same_images(self):
        (self.folder / "shapes/data.yaml").write_text(
            "train: images/train\nval: 0.3\nnames: [circle, square, triangle]"
        )
        trained = self.result(f"{ONE_EPOCH} --cfg small.yaml --data shapes")
        self.assertIn("held out", self.said)
        training, validation = self.counts()
        self.assertEqual(training + validation, 10)
        self.assertIn(validation, (2, 3, 4))
        shutil.move(self.folder / "shapes", self.folder / "moved")
        report = self.result("check --cfg small.yaml --data moved --img 64")
        self.assertEqual((report["train_images"], report["val_images"], report["warnings"]), (training, validation, []))
        scored = self.result(f"val --weights {trained['save_dir']}/weights/best.safetensors --data moved --device cpu")
        self.assertEqual(scored["images"], validation)

    def test_noval_trains_on_every_image_and_says_what_it_scores(self):
        (self.folder / "shapes/data.yaml").write_text("train: images/train\nnames: [circle, square, triangle]")
        self.result(f"{ONE_EPOCH} --cfg small.yaml --data shapes --noval")
        self.assertEqual(self.counts()[0], 10)
        self.assertRegex(self.said, "Warning: .*training images, so they are too high")
        (self.folder / "shapes/data.yaml").write_text("train: images/train\nval: 20\nnc: 3")
        self.assert_refused(f"{ONE_EPOCH} --cfg small.yaml --data shapes", "data.yaml:2", "0.2")


class ChangedModels(RankTest):
    def tensors(self, name):
        return read_checkpoint(self.weights(name))[1]

    def test_weights_follow_their_layers_and_levels(self):
        (self.folder / "base.yaml").write_text(BASE)
        (self.folder / "changed.yaml").write_text(CHANGED)
        (self.folder / "still.yaml").write_text(json.dumps({"lr0": 0, "warmup_bias_lr": 0}))
        line = f"{ONE_EPOCH} --data shapes --hyp still.yaml --optimizer SGD"
        self.result(f"{line} --cfg base.yaml --name base --seed 1")
        self.result(f"{line} --cfg changed.yaml --name changed --weights runs/train/base/weights/last.safetensors")
        self.assertIn("2-5 are now 3-6", self.said)
        self.assertIn("start fresh, in layers 2 (Conv), 6 (part of Detect)", self.said)
        base, changed = self.tensors("base"), self.tensors("changed")
        moves = {"1.conv": "1.conv", "2.conv": "3.conv", "3.cv2.conv": "4.cv2.conv", "5.cv3.1.2": "6.cv3.2.2"}
        for old, new in moves.items():
            for before, after in zip(base[f"model.{old}.weight"], changed[f"model.{new}.weight"], strict=True):
                self.assertAlmostEqual(before, after, places=5)

    def test_a_missing_published_file_gets_its_address(self):
        for name, release in {"yolo11n.pt": "ultralytics/assets", "yolov7.pt": "WongKinYiu/yolov7"}.items():
            self.assert_refused(f"{ONE_EPOCH} --data shapes --weights w/{name}", f"github.com/{release}/releases/")

    def test_darknets_dropout_acts_in_training_and_follows_the_seed(self):
        losses = []
        for probability in (0, 0.5, 0.5):
            (self.folder / "drop.cfg").write_text(DROPOUT.format(probability))
            losses.append(self.result(f"{ONE_EPOCH} --data shapes --cfg drop.cfg --threads 1")["loss"])
        self.assertNotEqual(losses[0], losses[1])
        self.assertEqual(losses[1], losses[2])


if __name__ == "__main__":
    unittest.main()
