"""`yoke audit`, from labels with errors to its table and its page. tests/infer/audit_test.cpp has the ranking."""

import csv
import html
import itertools
import math
import re
import shutil
import unittest

from faults import contents
from test_classify import MODEL as CLASSIFIER
from test_commands import DEVICE, TRAINED, CommandTest
from test_pose import POSE_MODEL
from test_rotated_boxes import MODEL as ROTATED_MODEL
from test_segmentation import MODEL as MASK_MODEL

AUDIT = f"audit --weights {TRAINED} --data shapes/data.yaml {DEVICE}"


class Audit(CommandTest):
    def rows(self, result):
        return list(csv.DictReader((self.folder / result["save_dir"] / "suspects.csv").read_text().splitlines()))

    def page(self, result):
        return (self.folder / result["save_dir"] / "audit.html").read_text()

    def test_planted_errors_come_first_and_the_dataset_stays(self):
        self.result("shapes --output many --train-images 1 --val-images 60 --img 48")
        files = sorted((self.folder / "many/labels/val").iterdir())
        planted = {}
        for file, kind in zip(files, ["missing", "spurious", "wrong_class", "loose"] * 2, strict=False):
            labels = [tuple(map(float, line.split())) for line in file.read_text().splitlines()]
            *others, (name, x, y, width, height) = sorted(labels, key=lambda label: label[3] * label[4])
            corners = itertools.product((0.15, 0.85), repeat=2)
            emptiest = max(corners, key=lambda corner: min(math.dist(corner, label[1:3]) for label in labels))
            rows = (
                others
                + {
                    "missing": [],
                    "spurious": [(name, x, y, width, height), (name, *emptiest, 0.3, 0.3)],
                    "wrong_class": [((name + 1) % 3, x, y, width, height)],
                    "loose": [(name, x, y, width * 0.65, height * 0.65)],
                }[kind]
            )
            file.write_text("".join(" ".join(f"{value:g}" for value in row) + "\n" for row in rows))
            planted[file.stem] = kind
        before = contents(self.folder / "many")

        result = self.result(f"{AUDIT} --data many/data.yaml --top 5")
        self.assertEqual(contents(self.folder / "many"), before)
        suspects = result["suspects"]
        first = {((self.folder / one["path"]).stem, one["kind"]) for one in suspects[:8]}
        self.assertGreaterEqual(len(first & set(planted.items())), 6, (first, planted))
        scores = [one["score"] for one in suspects]
        self.assertEqual(scores, sorted(scores, reverse=True))
        self.assertTrue(0 < scores[-1] <= scores[0] <= 1)
        for one, row in zip(suspects, self.rows(result), strict=True):
            self.assertEqual(row["path"], one["path"])
            self.assertEqual((row["kind"], row["label"]), (one["kind"], one.get("label", {}).get("name", "")))
            self.assertEqual("label" in one, one["kind"] != "missing")
            self.assertEqual("prediction" in one, one["kind"] != "spurious")
            for value, column in zip(one["xyxy"], ["x1", "y1", "x2", "y2"], strict=True):
                self.assertAlmostEqual(value, float(row[column]), delta=0.06)
        page = self.page(result)
        self.assertEqual(re.findall(r"<b>\d+\. (\w+)", page), [one["kind"] for one in suspects[:5]])
        self.assertEqual(re.findall(r'(?:href|src)="(.{11})', page), ["data:image/"] * 5)

        squares = self.result(f"{AUDIT} --data many/data.yaml --classes square --noplots --exist-ok")
        names = [{one.get(key, {}).get("name") for key in ("label", "prediction")} for one in suspects]
        self.assertEqual(
            squares["suspects"], [one for one, own in zip(suspects, names, strict=True) if "square" in own]
        )
        self.assertFalse((self.folder / squares["save_dir"] / "audit.html").exists())

    def test_names_stay_text_and_unknown_classes_are_left_alone(self):
        name = "=<b>&'x'.png"
        (self.folder / "shapes/images/val/00000.png").rename(self.folder / "shapes/images/val" / name)
        (self.folder / "shapes/labels/val/00000.txt").unlink()
        (self.folder / "shapes/labels/val/00001.txt").write_text("3 0.5 0.5 0.9 0.9\n")
        (self.folder / "shapes/four.yaml").write_text(
            "train: images/train\nval: images/val\nnames: [circle, square, triangle, kite]"
        )
        result = self.result(f"{AUDIT} --data shapes/four.yaml")
        self.assertIn("1 of the", self.said)
        self.assertNotIn("kite", [row["label"] for row in self.rows(result)])
        self.assertIn(f"shapes/images/val/{name}", [row["path"] for row in self.rows(result)])
        self.assertNotIn(name, self.page(result))
        self.assertIn(name, html.unescape(self.page(result)))

    def test_refusals_leave_no_folder(self):
        self.assert_refused(f"{AUDIT} --classes kite", "kite")
        self.assert_refused(f"{AUDIT} --task train", "--split")
        self.assert_refused(f"{AUDIT} --top 5 --project ''", "--top")
        shutil.copytree(self.folder / "shapes/images/val", self.folder / "shapes/images/test")
        with (self.folder / "shapes/data.yaml").open("a") as file:
            file.write("\ntest: images/test\n")
        self.assert_refused(f"{AUDIT} --split test", "no labels to audit")
        self.assertFalse((self.folder / "runs").exists())

    def test_every_task(self):
        models = {"segment": MASK_MODEL, "pose": POSE_MODEL, "obb": ROTATED_MODEL, "classify": CLASSIFIER}
        for task, model in models.items():
            with self.subTest(task):
                (self.folder / f"{task}.yaml").write_text(model)
                data = self.result(f"shapes --task {task} --output {task}s --train-images 6 --val-images 6 --img 32")
                flags = f"--data {data['data']} {DEVICE}"
                run = self.result(f"train --cfg {task}.yaml {flags} --img 32 --batch-size 6 --epochs 1 --noplots")
                result = self.result(f"audit --weights {run['save_dir']}/weights/last.safetensors {flags}")
                self.assertEqual((result["task"], result["images"]), (task, 6))
                self.assertEqual(self.page(result).count("<figure>"), len(self.rows(result)))
                for one in result["suspects"]:
                    self.assertEqual("xywhr" in one.get("label", one.get("prediction")), task == "obb")


if __name__ == "__main__":
    unittest.main()
