"""Checks, trains on and scores datasets that are joined from `sources`."""

import json
import unittest

from test_commands import TRAINED, CommandTest
from test_ranks import ranks, read_checkpoint
from test_yolo26_tasks import BACKBONE, TASKS

# The same images twice: once with only the circles, and once with the rest.
HALVES = """\
names: [circle, square, triangle]
sources:
  - {{data: {0}, drop: [square, triangle]}}
  - {{data: {0}, drop: [circle]}}
"""
VAL = f"val --weights {TRAINED} --device cpu --noplots"


class Sources(CommandTest):
    def write(self, name, text):
        (self.folder / name).write_text(text)
        return name

    def test_check_explains_each_source(self):
        self.write("joined.yaml", HALVES.format("shapes").replace("drop: [circle]", "ignore: [circle]"))
        whole = self.result("check --cfg small.yaml --img 48 --data shapes")
        joined = self.result("check --cfg small.yaml --img 48 --data joined.yaml")
        self.assertNotIn("sources", whole)
        self.assertEqual(joined["train_boxes"], whole["train_boxes"])
        self.assertEqual([one["unlabelled"] for one in joined["sources"]], [["square", "triangle"], ["circle"]])
        circles = whole["classes"][0]["train_boxes"]
        self.assertEqual((joined["sources"][0]["train_boxes"], joined["train_ignored"]), (circles, circles))
        self.assertIn("neither object nor background", self.said)

    def test_two_halves_score_as_the_whole_does(self):
        # One half is a COCO file, under another name for its class.
        images = sorted((self.folder / "shapes/images/val").iterdir())
        annotations = []
        for number, image in enumerate(images):
            for line in (self.folder / f"shapes/labels/val/{image.stem}.txt").read_text().splitlines():
                kind, x, y, w, h = map(float, line.split())
                box = [48 * (x - w / 2), 48 * (y - h / 2), 48 * w, 48 * h]
                annotations.append({"image_id": number, "category_id": 7 + (kind > 0), "bbox": box})
        coco = {
            "images": [{"id": number, "file_name": image.name} for number, image in enumerate(images)],
            "categories": [{"id": 7, "name": "disc"}, {"id": 8, "name": "other"}],
            "annotations": annotations,
        }
        self.write("discs.json", json.dumps(coco))
        self.write("discs.yaml", "val: shapes/images/val\nval_json: discs.json\nnames: [disc]\ndrop: others")
        halves = HALVES.format("shapes").replace(
            "shapes, drop: [square, triangle]", "discs.yaml, rename: {disc: circle}"
        )
        self.write("joined.yaml", halves)
        whole = self.result(f"{VAL} --coco-metrics --data shapes")
        joined = self.result(f"{VAL} --coco-metrics --data joined.yaml --save-json")
        self.assertGreater(whole["map50"], 0.3)
        for key in ("boxes", "map50", "map", "precision"):
            self.assertAlmostEqual(joined[key], whole[key], places=5)
        self.assertAlmostEqual(joined["coco"][0], whole["coco"][0], places=5)
        saved = json.loads(next(self.folder.glob("runs/val/*/*_predictions_1.json")).read_text())
        self.assertEqual({one["category_id"] for one in saved}, {7})
        self.assert_refused(f"{VAL} --data joined.yaml --single-cls", "--single-cls", "discs.yaml")

    def test_no_head_learns_anything_of_a_class_that_no_source_labels(self):
        heads = {task: head for task, (head, *_) in TASKS.items()} | {"detect": None}
        for task, head in heads.items():
            with self.subTest(task):
                model = self.write("model.yaml", f"{BACKBONE}  - [[3, 4], 1, {head}]\n") if head else "small.yaml"
                self.result(f"shapes --task {task} --output {task} --train-images 8 --val-images 2 --img 48")
                own = self.result(f"check --cfg {model} --data {task} --img 48")["names"]
                self.write("joined.yaml", f"names: {[*own, 'unseen']}\nsources: [{task}]")
                line = f"train --cfg {model} --data joined.yaml --img 48 --batch-size 4 --nbs 4 --noplots --device cpu"
                line += " --noautoanchor --threads 1 --degrees 20 --mixup 0.5 --precision fp64"
                states = []
                for epochs in (1, 2):
                    self.result(f"{line} --epochs {epochs} --name {task}{epochs}")
                    states.append(read_checkpoint(self.weights(f"{task}{epochs}"))[1])
                # The last biases of the class branches and of the semantic branch, or those of an anchor's classes.
                ends = (".2.bias",) if head else (".m.0.bias",)
                names = [n for n in states[0] if n.endswith(ends) and (not head or "cv3." in n or "semseg" in n)]
                self.assertTrue(names)
                for name in names:
                    before, after = (state[name] for state in states)
                    self.assertNotAlmostEqual(before[-2], after[-2], places=7, msg=name)
                    self.assertAlmostEqual(before[-1], after[-1], places=12, msg=name)

    def test_the_number_of_ranks_does_not_change_the_loss(self):
        self.write("joined.yaml", HALVES.format("shapes"))
        line = "train --cfg small.yaml --data joined.yaml --img 48 --batch-size 5 --epochs 1 --noplots --noautoanchor"
        one, two = (self.result(f"{line} --sync-bn --precision fp64 {ranks(count)}")["loss"] for count in (1, 2))
        for term, value in one.items():
            self.assertGreater(value, 0)
            self.assertAlmostEqual(two[term], value, places=6)

    def test_a_classifier_joins_class_folders(self):
        self.result("shapes --task classify --output crops --train-images 12 --val-images 6 --img 32")
        self.write("joined.yaml", "sources: [{data: crops, rename: {square: box}, ignore: circle}, crops]")
        report = self.result("check --data joined.yaml --img 32")
        self.assertEqual(report["names"], ["box", "triangle", "circle", "square"])
        boxes, triangles, circles, squares = (one["train_images"] for one in report["classes"])
        self.assertEqual((boxes, triangles // 2 + circles + squares), (squares, 12))


if __name__ == "__main__":
    unittest.main()
