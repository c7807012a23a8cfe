"""The two heads of YOLO26 and YOLOv10: their schedule, and prediction and export without NMS."""

import unittest

from faults import LAST, FaultTest
from test_ranks import read_checkpoint
from test_resuming import ANCHOR_FREE

TWO_HEADS = "end2end: True\nreg_max: 1\n" + ANCHOR_FREE
TRAIN = "train --cfg two.yaml --data shapes/data.yaml --img 48 --noplots --device cpu --threads 1"
WEIGHTS = f"runs/train/exp{LAST}"
# Every epoch is one small step of plain SGD on the same images, so only the mix of the losses changes it.
STEADY = """{optimizer: SGD, lr0: 0.0003, lrf: 1, momentum: 0, weight_decay: 0, warmup_epochs: 0, mosaic: 0, fliplr: 0,
  hsv_h: 0, hsv_s: 0, hsv_v: 0, translate: 0, scale: 0}"""


class OneToOne(FaultTest):
    def setUp(self):
        super().setUp()
        self.write("two.yaml", TWO_HEADS)

    def tensors(self, name):
        return read_checkpoint(self.read(name))[1]

    def test_the_branches_start_equal_and_their_shares_follow_the_epochs(self):
        self.write("steady.yaml", STEADY)
        line = f"{TRAIN} --hyp steady.yaml --batch-size 12 --nbs 12 --epochs 4 --save-period 1 --noval"
        for flags in ("", "--nproc-per-node 2"):
            folder = self.result(f"{line} {flags}")["save_dir"]
            saved = sorted((self.folder / folder / "weights").glob("epoch*"))[:3]
            epochs = [self.tensors(path) for path in (*saved, folder + LAST)]

            def step(epoch, branch, epochs=epochs):
                name = f"model.3.{branch}.0.2.bias"
                return sum(epochs[epoch][name]) - sum(epochs[epoch - 1][name])

            ratios = [step(epoch, "cv3") / step(epoch, "one2one_cv3") for epoch in (1, 2, 3)]
            odds = [share / (1 - share) for share in (0.8 - 0.7 / 3, 0.8 - 1.4 / 3, 0.1)]
            for ratio, expected in zip(ratios[1:], odds[1:], strict=True):
                self.assertAlmostEqual(ratio / ratios[0] / (expected / odds[0]), 1, delta=0.1)
            many, one = (epochs[0][f"model.3.{branch}.0.0.conv.weight"] for branch in ("cv2", "one2one_cv2"))
            self.assertLess(max(abs(a - b) for a, b in zip(many, one, strict=True)), max(many) / 20)

    def test_a_stopped_run_goes_on_to_the_same_bytes(self):
        line = f"{TRAIN} --batch-size 4 --epochs 4 --nms-free"
        self.result(f"{line} --name whole")
        self.stop(f"{line} --name cut", epochs=2)
        self.result("train --resume")
        for name in (LAST, "/results.csv"):
            self.assertTrue(self.read("runs/train/whole" + name) == self.read("runs/train/cut" + name), name)
        self.assertIn(b"train/l1_loss", self.read("runs/train/whole/results.csv"))

    def test_flags_and_keywords_choose_the_head(self):
        trained = self.result(f"{TRAIN} --batch-size 4 --nbs 4 --epochs 12 --nosave --conf-thres 0 --nms-free")
        val = f"val --weights {WEIGHTS} --data shapes/data.yaml --conf-thres 0 --device cpu --noplots"
        self.assertGreater(trained["map50"], 0)
        self.assertAlmostEqual(self.result(f"{val} --nms-free")["map50"], trained["map50"], delta=1e-4)
        self.assertNotEqual(self.result(val)["map50"], trained["map50"])

        def boxes(line):
            return [image["boxes"] for image in self.result(line)["images"]]

        detect = f"detect --weights {WEIGHTS} --source shapes/images/val --conf-thres 0 --max-det 9 --nosave"
        predict = f"predict model={WEIGHTS} source=shapes/images/val conf=0 max_det=9 save=False"
        many, one = boxes(detect), boxes(f"{detect} --nms-free")
        self.assertNotEqual(many, one)
        for words, expected in (("", many), ("nms=False iou=0.1", one), ("end2end=True", one),
                                ("nms=False end2end=False", many)):  # fmt: skip
            self.assertEqual(boxes(f"{predict} {words}"), expected, words)
        # A point may stand for several classes, unless classes are ignored.
        for flags, count in (("--max-det 1000", 3 * 144), ("--max-det 1000 --agnostic-nms", 144)):
            self.assertEqual(len(boxes(f"{detect} --nms-free {flags}")[0]), count)

        for flags in ("--augment", "--iou-thres 0.5", f"--weights {WEIGHTS} {WEIGHTS}"):
            self.assert_refused(f"{detect} --nms-free {flags}", "--nms-free")
        for flags in ("--nms", "--conf-thres 0.5", "--layout yolov7", "--output both.pt"):
            self.assert_refused(f"export --weights {WEIGHTS} --nms-free {flags}", "--nms-free")
        self.result(f"export model={WEIGHTS} format=onnx nms=False max_det=9")
        self.assertIn(b"TopK", self.read(WEIGHTS.replace(".safetensors", ".onnx")))

    def test_the_other_head_is_left_out_of_inference(self):
        self.result(f"{TRAIN} --batch-size 4 --epochs 1 --noval")
        for flags, kept, dropped in (("", b".cv2.0.0", b"one2one"), ("--nms-free", b"one2one_cv2.0.0", b"3.cv2.")):
            contents = self.read(self.result(f"export --weights {WEIGHTS} {flags}")["output"])
            self.assertIn(kept, contents)
            self.assertNotIn(dropped, contents)

    def test_a_model_with_one_head(self):
        self.assert_refused("val --weights start.safetensors --data shapes/data.yaml --nms-free", "one-to-one")
        self.result("val model=start.safetensors data=shapes/data.yaml nms=False plots=False")
        for text, mention in (
            ("anchors: [[8, 8]]\nend2end: True\n" + ANCHOR_FREE, "end2end"),
            ("anchors: [[8, 8]]\nreg_max: 1\n" + ANCHOR_FREE, "reg_max"),
            ("end2end: perhaps\n" + ANCHOR_FREE, "end2end"),
            ("reg_max: 0\n" + ANCHOR_FREE, "reg_max"),
            (TWO_HEADS.replace("Detect", "v10Detect"), "v10Detect"),
        ):
            self.write("wrong.yaml", text)
            self.assert_refused("info --cfg wrong.yaml", mention)


if __name__ == "__main__":
    unittest.main()
