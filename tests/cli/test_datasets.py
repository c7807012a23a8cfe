"""Runs `yoke check`, and training with the flags that shape its data."""

import json
import shutil
import signal
import unittest
from pathlib import Path

from test_ranks import FOREVER, TRAIN, RankTest, children, ranks, read_checkpoint

CHECK = "check --cfg small.yaml --data shapes --img 48"


class Checking(RankTest):
    def files(self):
        return {path: path.is_file() and path.read_bytes() for path in (self.folder / "shapes").rglob("*")}

    def test_it_measures_the_anchors_that_weights_hold(self):
        model = self.folder / "small.yaml"
        model.write_text(model.read_text().replace("[[8, 8, 12, 12], [16, 16, 24, 24]]", "2"))
        self.assertNotIn("anchor_recall", self.result(CHECK))
        self.result("train --cfg small.yaml --data shapes --img 48 --epochs 1 --noplots --device cpu")
        line = "check --weights runs/train/exp/weights/last.safetensors --data shapes --img 48"
        self.assertEqual(self.result(line)["anchor_recall"], 1)

    def test_it_counts_and_names_problems_without_touching_the_dataset(self):
        shapes = self.folder / "shapes"
        boxes = sum(len(path.read_text().splitlines()) for path in shapes.glob("labels/train/*"))
        self.assertEqual(self.result(CHECK)["warnings"], [])
        shutil.copy(shapes / "images/train/00002.png", shapes / "images/val/twin.png")
        shutil.copy(shapes / "labels/train/00002.txt", shapes / "labels/train/orphan.txt")
        labels = shapes / "labels/train/00001.txt"
        labels.write_text("0 0.5 0.5\n" * 3000 + labels.read_text())
        before = self.files()
        report = self.result(f"{CHECK} --project out")
        self.assertEqual(self.files(), before)
        self.assertEqual((report["train_images"], report["train_boxes"], report["val_images"]), (10, boxes, 4))
        self.assertEqual(report["names"], ["circle", "square", "triangle"])
        self.assertEqual(sum(entry["train_boxes"] for entry in report["classes"]), boxes)
        self.assertEqual(report["anchor_recall"], 1)
        for mention in ("00001.txt:1:", "2980 more labels", "orphan.txt", "twin.png"):
            self.assertIn(mention, self.said)
        self.assertLess(len(self.said.splitlines()), 50)
        self.assertEqual(len(report["warnings"]), 23)
        self.assertEqual((self.folder / "out/exp/problems.txt").read_text().splitlines(), report["warnings"])
        for picture in ("labels.jpg", "samples.jpg"):
            self.assertTrue((self.folder / "out/exp" / picture).read_bytes().startswith(b"\xff\xd8"))

        labels.write_text("3 0.5 0.5 0.1 0.1")
        self.assert_refused(CHECK, "00001.txt:1", "class 3")
        self.assertEqual(self.result(f"{CHECK} --single-cls")["names"], ["item"])

    def test_paths_may_start_at_the_checkout_of_a_python_trainer(self):
        (self.folder / "data").mkdir()
        for paths in ("train: ./shapes/images/train\nval: ./shapes/images/val",
                      "path: shapes\ntrain: images/train\nval: images/val"):  # fmt: skip
            (self.folder / "data/shapes.yaml").write_text(f"{paths}\nnc: 3")
            self.assertEqual(self.result(f"{CHECK} --data data/shapes.yaml")["train_images"], 10)
        (self.folder / "data/shapes.yaml").write_text(paths)
        self.assert_refused(f"{CHECK} --data data/shapes.yaml", "'names'", "[cat, dog]")

    def test_it_needs_no_writable_folder(self):
        for name in ("runs", "cache"):
            (self.folder / name).write_text("")
        self.assertEqual(self.result(CHECK)["train_images"], 10)

    def test_samples_do_not_depend_on_the_cache(self):
        reports = [self.result(f"{CHECK} --samples 32 --cache {place}")["samples"] for place in ("none", "", "disk")]
        self.assertEqual([report["cached"] for report in reports], [False, True, True])
        self.assertEqual(len({str((report["mean"], report["box_sizes"])) for report in reports}), 1)


class Feeding(RankTest):
    def test_closing_the_mosaic_changes_only_the_last_epochs(self):
        (self.folder / "plain.yaml").write_text("mosaic: 0\nmixup: 0")
        runs = {"open": "", "late": "--close-mosaic 1", "closed": "--close-mosaic 2", "plain": "--hyp plain.yaml"}
        rows = {}
        for name, flags in runs.items():
            self.result(f"{TRAIN} {ranks(1)} --img 64x32 --epochs 2 --name {name} {flags}")
            rows[name] = (self.folder / f"runs/train/{name}/results.csv").read_text().splitlines()[1:]
        self.assertEqual(rows["closed"], rows["plain"])
        self.assertEqual(rows["late"][0], rows["open"][0])
        self.assertNotEqual(rows["late"][1], rows["open"][1])

    def test_a_resumed_run_keeps_its_data_settings(self):
        line = f"{TRAIN} {ranks(1)} --img 32x16 --quad --single-cls --close-mosaic 20 --epochs 60"
        self.result(f"{line} --name whole --cache none")
        process = self.running(f"{line} --name cut")
        process.send_signal(signal.SIGINT)
        self.assert_ends(process, 1, "interrupted")
        self.result(f"train --resume runs/train/cut/weights/last.safetensors {ranks(1)} --cache disk")
        self.assertEqual(self.difference("whole", "cut"), 0)
        self.assertEqual(json.loads(read_checkpoint(self.weights("cut"))[0]["names"]), ["item"])

    def test_ranks_share_caches_that_have_no_name(self):
        for place, name in {"ram": "yoke images", "disk": "yoke/images."}.items():
            process = self.running(f"{FOREVER} {ranks(2)} --cache {place}")
            maps = [Path(f"/proc/{pid}/maps").read_text().splitlines() for pid in [process.pid, *children(process)]]
            inodes = [{line.split()[4] for line in lines if name in line} for lines in maps]
            first, second = filter(None, inodes)
            self.assertEqual((len(first), first), (2, second))
            self.assertEqual(list(self.folder.glob("cache/yoke/images*")), [])
            process.kill()

    def test_flags_that_cannot_work_are_refused(self):
        self.assert_refused(f"{TRAIN} --quad --batch-size 6", "--quad", "multiple of 4")
        self.assert_refused(f"{TRAIN} --img 64x32 --rect", "--rect")
        self.assert_refused(f"{TRAIN} --img 64x", "--img-size", "1280x736")
        self.assert_refused(f"{TRAIN} --cache tape", "--cache-images", "disk")


if __name__ == "__main__":
    unittest.main()
