"""Trains and uses a small pose model, as a user does."""

import csv
import json
import signal
import unittest

from formats import read_safetensors_header
from test_commands import DEVICE, ON_GPU, CommandTest
from test_ranks import ranks

POSE_MODEL = """\
nc: 1
kpt_shape: [17, 3]
backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, C2f, [32, True]]
  - [-1, 1, SPPF, [32, 5]]
head:
  - [[4], 1, Pose, [nc, kpt_shape]]
"""
TRAIN_POSE = f"train --cfg pose.yaml --data people/data.yaml --img 48 --batch-size 4 {DEVICE}"
LAST = "--weights runs/train/exp/weights/last.safetensors"


class Pose(CommandTest):
    def setUp(self):
        super().setUp()
        (self.folder / "pose.yaml").write_text(POSE_MODEL)
        self.result("shapes --task pose --output people --train-images 8 --val-images 3 --img 48")

    def label_rows(self, folder):
        paths = sorted((self.folder / folder).glob("*.txt"))
        return [[float(word) for word in line.split()] for path in paths for line in path.read_text().splitlines()]

    def edit_data(self, old, new):
        path = self.folder / "people/data.yaml"
        self.assertIn(old, path.read_text())
        path.write_text(path.read_text().replace(old, new))

    @unittest.skipIf(ON_GPU, "the shim is too slow to learn")
    def test_a_model_learns_keypoints_and_every_command_gives_them(self):
        self.edit_data("val: images/val", "val: images/train")
        (self.folder / "still.yaml").write_text("mosaic: 0\nscale: 0\ntranslate: 0\nlr0: 0.005\nnbs: 4\n")
        trained = self.result(f"{TRAIN_POSE} --hyp still.yaml --optimizer AdamW --epochs 150 --noval")
        self.assertEqual((trained["task"], list(trained["loss"])), ("pose", ["box", "dfl", "cls", "pose", "kobj"]))
        self.assertGreater(trained["pose"]["map50"], 0.5)
        run = self.folder / trained["save_dir"]
        last = list(csv.DictReader((run / "results.csv").read_text().splitlines()))[-1]
        self.assertAlmostEqual(float(last["metrics/pose_mAP_0.5"]), trained["pose"]["map50"], places=4)
        self.assertIn("pose mAP50-95", (run / "report.html").read_text())

        scored = self.result(f"val {LAST} --data people/data.yaml --coco-metrics --save-json {DEVICE}")
        self.assertAlmostEqual(scored["pose"]["map"], trained["pose"]["map"], places=4)
        self.assertEqual((len(scored["coco"]), len(scored["pose"]["coco"])), (12, 10))
        self.assertAlmostEqual(scored["pose"]["coco"][0], scored["pose"]["map"], delta=0.03)
        self.assertIn("map", scored["per_class"][0]["pose"])
        results = json.loads((self.folder / scored["save_dir"] / "last_predictions.json").read_text())
        self.assertEqual({len(result["keypoints"]) for result in results}, {15})

        found = self.result(f"detect {LAST} --source people/images/train --save-txt --save-conf {DEVICE}")
        boxes = [box for image in found["images"] for box in image["boxes"]]
        rows = self.label_rows(found["save_dir"] + "/labels")
        self.assertGreater(len(boxes), 4)
        for box, row in zip(boxes, rows, strict=True):
            written = [value for x, y, confidence in box["keypoints"] for value in (x / 48, y / 48, confidence)]
            for ours, theirs in zip([*written, box["confidence"]], row[5:], strict=True):
                self.assertAlmostEqual(ours, theirs, places=4)

        self.assert_refused(f"detect {LAST} --source people/images/val --augment", "--augment")
        self.assert_refused(f"val {LAST} --data shapes/data.yaml --single-cls", ".txt:1", "only a box", "kpt_shape")
        self.edit_data("[5, 3]", "[4, 3]")
        self.edit_data("flip_idx", "unused")
        self.assert_refused(f"val {LAST} --data people/data.yaml", "data.yaml:", "4 keypoints", "predicts 5")
        self.assert_refused("check --cfg pose.yaml --data people/data.yaml", ".txt:1", "15 numbers", "4 keypoints")

    def test_keypoints_without_visibility_or_flip_idx(self):
        for path in (self.folder / "people/labels").rglob("*.txt"):
            lines = [line.split() for line in path.read_text().splitlines()]
            kept = [[word for i, word in enumerate(line) if i < 5 or i % 3 != 1] for line in lines]
            path.write_text("".join(" ".join(line) + "\n" for line in kept))
        self.edit_data("[5, 3]", "[5, 2]")
        self.edit_data("flip_idx", "unused")
        trained = self.result(f"{TRAIN_POSE} --epochs 1 --noplots")
        self.assertIn("flip_idx", self.said)
        self.assertEqual(trained["loss"]["kobj"], 0)
        self.assertGreater(trained["loss"]["pose"], 1)
        header = read_safetensors_header(self.folder / trained["save_dir"] / "weights/last.safetensors")
        self.assertEqual(header["model.5.cv4.0.2.bias"]["shape"], [10])
        found = self.result(f"detect {LAST} --source people/images/val --conf 0.00001 --save-txt {DEVICE}")
        self.assertEqual({len(row) for row in self.label_rows(found["save_dir"] + "/labels")}, {15})
        self.assertEqual({point[2] for point in found["images"][0]["boxes"][0]["keypoints"]}, {1})

    def test_a_killed_run_resumes_to_the_same_bytes(self):
        command = f"{TRAIN_POSE} --epochs {3 if ON_GPU else 40} --multi-scale 32 48 --noplots"
        self.result(f"{command} --name whole")
        with self.start(f"{command} --name cut") as process:
            next(line for line in process.stderr if line.startswith("Epoch"))
            process.send_signal(signal.SIGKILL)
        self.result("train --resume runs/train/cut/weights/last.safetensors")
        self.assertEqual(self.weights("cut"), self.weights("whole"))

    @unittest.skipIf(ON_GPU, "it needs float64")
    def test_the_number_of_ranks_does_not_change_the_loss(self):
        line = f"{TRAIN_POSE} --batch-size 5 --epochs 2 --sync-bn --precision fp64 --noplots"
        one, two = (self.result(f"{line} {ranks(count)}")["loss"] for count in (1, 2))
        for term, value in one.items():
            self.assertGreater(value, 0)
            self.assertAlmostEqual(two[term], value, places=6)


if __name__ == "__main__":
    unittest.main()
