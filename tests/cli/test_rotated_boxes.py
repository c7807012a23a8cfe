"""A model for rotated boxes trains, is scored and predicts, as a user runs it."""

import csv
import json
import math
import shutil
import signal
import unittest

from test_commands import DEVICE, ON_GPU, CommandTest

MODEL = """\
nc: 3
backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, Conv, [32, 3, 1]]
head:
  - [[3], 1, OBB, [nc, 1]]
"""
SIDE = 48
DATA = f"--data turned/data.yaml {DEVICE}"
TRAIN = f"train --cfg obb.yaml {DATA} --img {SIDE} --batch-size 4"


def corners_of(x, y, width, height, angle):
    cos, sin = math.cos(angle), math.sin(angle)
    steps = [(width / 2, height / 2), (width / 2, -height / 2), (-width / 2, -height / 2), (-width / 2, height / 2)]
    return [value for u, v in steps for value in (x + u * cos - v * sin, y + u * sin + v * cos)]


class RotatedBoxes(CommandTest):
    def make_data(self, images):
        (self.folder / "obb.yaml").write_text(MODEL)
        self.result(f"shapes --task obb --output turned --train-images {images} --val-images 8 --img {SIDE}")

    def rows(self, run):
        return list(csv.DictReader((self.folder / "runs/train" / run / "results.csv").read_text().splitlines()))

    def assert_close(self, ours, expected, delta):
        self.assertLess(max(abs(a - b) for a, b in zip(ours, expected, strict=True)), delta)

    def convert_to_dota(self, names):
        for path in (self.folder / "turned/labels").glob("*/*.txt"):
            lines = ["imagesource:yoke", "gsd:null"]
            for kind, *corners in map(str.split, path.read_text().splitlines()):
                lines.append(f"{' '.join(str(SIDE * float(value)) for value in corners)} {names[int(kind)]} 0")
            copy = self.folder / "turned/labelTxt" / path.parent.name / path.name
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text("\n".join(lines))
        shutil.rmtree(self.folder / "turned/labels")

    @unittest.skipIf(ON_GPU, "the shim is too slow to learn")
    def test_a_model_learns_angles_and_every_output_has_them(self):
        self.make_data(96)
        trained = self.result(f"{TRAIN} --epochs 30 --nbs 4 --mosaic 0 --scale 0.1 --lr0 0.01 --optimizer AdamW")
        self.assertEqual(trained["task"], "obb")
        self.assertGreater(trained["map"], 0.3)
        rows = self.rows("exp")
        self.assertLess(float(rows[-1]["val/angle_loss"]), 0.7 * float(rows[0]["val/angle_loss"]))
        self.assertIn('transform="rotate(', (self.folder / "runs/train/exp/report.html").read_text())
        weights = f"--weights {trained['save_dir']}/weights/best.safetensors"

        scored = self.result(f"val {weights} {DATA} --save-json --save-txt --coco-metrics --project scored --noplots")
        self.assertAlmostEqual(scored["map"], trained["map"], delta=0.005)
        self.assertAlmostEqual(scored["coco"][0], scored["map"], delta=0.03)
        (results,) = (self.folder / "scored/exp").glob("*.json")
        first = json.loads(results.read_text())[0]
        self.assert_close(first["poly"], corners_of(*first["rbox"]), 1e-2)
        self.assertEqual(len(min((self.folder / "scored/exp/labels").iterdir()).read_text().split("\n")[0].split()), 9)

        detect = f"detect {weights} --source turned/images/val {DEVICE} --conf-thres 0.1"
        images = self.result(f"{detect} --save-txt --save-conf --save-crop --output found")["images"]
        boxes = [box for image in images for box in image["boxes"]]
        lines = [
            line for path in sorted((self.folder / "found/labels").iterdir()) for line in path.read_text().splitlines()
        ]
        self.assertGreater(len(boxes), 5)
        self.assertEqual(len(list((self.folder / "found/crops").glob("*/*.jpg"))), len(boxes))
        for box, line in zip(boxes, lines, strict=True):
            corners = corners_of(*box["xywhr"])
            xs, ys = corners[::2], corners[1::2]
            self.assert_close(box["xyxy"], [min(xs), min(ys), max(xs), max(ys)], 1e-2)
            expected = [box["class"], *(value / SIDE for value in corners), box["confidence"]]
            self.assert_close(map(float, line.split()), expected, 1e-3)
        self.result(f"{detect} --save-txt --save-format 1 --nosave --output upright")
        upright = min((self.folder / "upright/labels").iterdir()).read_text().split()[1:5]
        self.assert_close([SIDE * float(word) for word in upright], boxes[0]["xyxy"], 1e-2)
        self.assert_refused(f"{detect} --augment", "--augment", "obb")

        self.convert_to_dota([entry["name"] for entry in scored["per_class"]])
        self.assertAlmostEqual(self.result(f"val {weights} {DATA}")["map"], scored["map"], delta=0.005)

    def test_a_killed_run_resumes_to_the_same_bytes(self):
        self.make_data(8)
        warps = "--degrees 90 --shear 5 --perspective 0.001 --flipud 0.5 --copy-paste 0.5 --mixup 0.3"
        command = f"{TRAIN} --noplots --epochs {3 if ON_GPU else 40} --multi-scale 32 48 --angle 2 {warps}"
        self.result(f"{command} --name whole --workers 1")
        with self.start(f"{command} --name cut") as process:
            next(line for line in process.stderr if line.startswith("Epoch"))
            process.send_signal(signal.SIGKILL)
        self.result(f"train --resume {DEVICE}")
        self.assertTrue(self.weights("cut") == self.weights("whole"))
        self.assertGreater(float(self.rows("cut")[-1]["train/angle_loss"]), 0)

    def test_the_loss_agrees_in_every_precision(self):
        self.result(f"gradcheck OBB {DEVICE}")

    @unittest.skipIf(ON_GPU, "the shim has one card")
    def test_two_ranks_have_the_loss_of_one(self):
        self.make_data(8)
        self.result(f"{TRAIN} --noplots --epochs 1 --name one")
        self.result(f"{TRAIN} --noplots --epochs 1 --name two --nproc-per-node 2 --sync-bn")
        for term in ("train/box_loss", "train/angle_loss"):
            one, two = (float(self.rows(run)[0][term]) for run in ("one", "two"))
            self.assertGreater(one, 0.05)
            self.assertAlmostEqual(two, one, delta=1e-3)

    @unittest.skipIf(ON_GPU, "no device is involved")
    def test_wrong_labels_and_settings_are_refused(self):
        self.make_data(2)
        self.assert_refused(f"{TRAIN} --iou-loss giou", "iou_loss", "ProbIoU")
        self.assert_refused("check --cfg obb.yaml --data shapes/data.yaml", ".txt:1", "four corners")


if __name__ == "__main__":
    unittest.main()
