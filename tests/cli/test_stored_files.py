"""Checkpoints that an earlier release wrote keep their meaning. tests/formats/README.md describes them."""

import csv
import json
import shutil
import unittest
from pathlib import Path

from test_commands import CommandTest

STORED = Path(__file__).resolve().parent.parent / "formats/0.2.0"
DETECTIONS = json.loads((STORED / "detections.json").read_text())


class StoredFiles(CommandTest):
    def setUp(self):
        super().setUp()
        shutil.copytree(STORED, self.folder / "old")

    def assert_detects(self, weights, expected):
        line = f"detect --weights {weights} --source old/image.png --conf-thres 0.15 --nosave --device cpu"
        boxes = self.result(line)["images"][0]["boxes"]
        self.assertEqual([box["class"] for box in boxes], [row[0] for row in expected])
        for box, (_, confidence, *corners) in zip(boxes, expected, strict=True):
            self.assertAlmostEqual(box["confidence"], confidence, delta=5e-5)
            for ours, theirs in zip(box["xyxy"], corners, strict=True):
                self.assertAlmostEqual(ours, theirs, delta=5e-3)

    def test_each_gives_the_detections_that_it_gave(self):
        for name, expected in DETECTIONS.items():
            with self.subTest(name):
                self.assert_detects(f"old/{name}", expected)

    def test_each_is_the_same_network_when_written_anew(self):
        for name, expected in DETECTIONS.items():
            with self.subTest(name):
                self.result(f"export --weights old/{name} --output new/{name}")
                self.assert_detects(f"new/{name}", expected)

    def test_each_is_fine_tuned_whole(self):
        for name in DETECTIONS:
            with self.subTest(name):
                self.result(
                    f"train --weights old/{name} --data shapes/data.yaml --img 48 --epochs 1 --noplots --device cpu"
                )
                self.assertRegex(self.said, r"\b(\d+) of \1 tensors loaded")

    def test_a_stopped_run_resumes(self):
        self.result("shapes --output whole --train-images 64 --val-images 4 --img 48")
        (self.folder / "run/weights").mkdir(parents=True)
        shutil.copy(STORED / "stopped.safetensors", self.folder / "run/weights/last.safetensors")
        result = self.result("train --resume run/weights/last.safetensors --data whole/data.yaml --device cpu")
        with (self.folder / result["save_dir"] / "results.csv").open() as file:
            rows = list(csv.DictReader(file))
        self.assertEqual([int(row["epoch"]) for row in rows], list(range(100)))
        # 0.2.0 wrote the first of these rows, and gave the others when it resumed the run itself.
        self.assertEqual(float(rows[91]["train/box_loss"]), 0.066298)
        self.assertAlmostEqual(float(rows[92]["train/box_loss"]), 0.067025, delta=0.007)
        self.assertEqual(float(rows[99]["x/lr0"]), 0.00298)
        self.assertGreater(result["map50"], 0.7)

    def test_a_stopped_run_without_mosaics_goes_on_without_mixup(self):
        # Format 1 has no checksum, so its settings can be edited.
        whole = (STORED.parent / "format-1.safetensors").read_bytes()
        end = 8 + int.from_bytes(whole[:8], "little")
        header = json.loads(whole[8:end])
        run = json.loads(header["__metadata__"]["run"])
        kept = [line for line in run["hyperparameters"].splitlines() if not line.startswith(("mosaic", "mixup"))]
        results = []
        for mixup in (0, 1):
            run["hyperparameters"] = "\n".join([*kept, "mosaic: 0", f"mixup: {mixup}"])
            header["__metadata__"]["run"] = json.dumps(run)
            text = json.dumps(header).encode()
            (self.folder / f"{mixup}.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + whole[end:])
            result = self.result(f"train --resume {mixup}.safetensors --data shapes/data.yaml --device cpu --noplots")
            results.append((self.folder / result["save_dir"] / "results.csv").read_text())
        self.assertEqual(len(results[0].splitlines()), 61)
        self.assertEqual(results[0], results[1])


if __name__ == "__main__":
    unittest.main()
