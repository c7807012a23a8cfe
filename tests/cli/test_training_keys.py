"""The settings that choose data, thresholds and a run's length do what the manual says."""

import csv
import io
import json
import shutil
import signal
import unittest

from faults import LAST, TRAIN, run
from test_ranks import read_checkpoint
from test_resuming import ANCHOR_FREE, RUNS, RunTest

QUICK = f"{TRAIN} --noplots"
VAL = "val --weights start.safetensors --data shapes/data.yaml --device cpu --noplots"
SCORES = ("boxes", "map50", "map")


class KeysTest(RunTest):
    def table(self, name):
        return list(csv.DictReader(io.StringIO(self.read(name).decode())))

    def scores(self, line):
        result = self.result(line)
        return [result[key] for key in SCORES]

    def copy_dataset(self, name, keeps_line=lambda line: True, images=(12, 4)):
        """A copy of shapes/ with only some of its labels, and the first images of each split."""
        root = shutil.copytree(self.folder / "shapes", self.folder / name)
        for split, count in zip(("train", "val"), images, strict=True):
            for path in sorted((root / "images" / split).iterdir())[count:]:
                path.unlink()
                (root / "labels" / split / f"{path.stem}.txt").unlink()
        for path in root.glob("labels/*/*.txt"):
            path.write_text("".join(filter(keeps_line, path.read_text().splitlines(keepends=True))))
        return f"--data {name}/data.yaml"


class Subsets(KeysTest):
    def test_classes_equal_a_dataset_without_the_other_labels(self):
        fewer = self.copy_dataset("fewer", lambda line: not line.startswith("0 "))
        names = [one["name"] for one in self.result(VAL)["per_class"]]
        for more in ("", "--single-cls"):
            chosen = self.result(f"{QUICK} --epochs 1 --classes 2 {names[1]} {more}")
            edited = self.result(f"{QUICK} --epochs 1 {fewer} {more}")
            self.assert_same_results(chosen["save_dir"], edited["save_dir"])
        self.assertEqual(self.scores(f"{VAL} --classes 1 2"), self.scores(f"{VAL} {fewer}"))
        self.assertLess(self.scores(f"{VAL} --classes 1 2")[0], self.scores(VAL)[0])
        self.assert_refused(f"{QUICK} --classes kite", "kite")

    def test_fraction_takes_the_first_images(self):
        fewer = self.copy_dataset("fewer", images=(6, 3))
        chosen = self.result(f"{QUICK} --epochs 1 --fraction 0.5 3")
        self.assert_same_results(chosen["save_dir"], self.result(f"{QUICK} --epochs 1 {fewer}")["save_dir"])
        self.assertEqual(self.scores(f"{VAL} --fraction 1 0.75"), self.scores(f"{VAL} {fewer}"))
        for amount in ("0", "2.5", "-1"):
            self.assert_refused(f"{QUICK} --fraction {amount}", "--fraction")

    def test_a_run_with_every_key_resumes_to_the_same_bytes_on_two_ranks(self):
        self.write("free.yaml", ANCHOR_FREE)
        line = (
            f"{QUICK} --weights '' --cfg free.yaml --epochs 3 --nproc-per-node 2 --classes 0 1 --fraction 10 --nbs 8 "
            "--cls-pw 0.5 --cutmix 1 --bgr 0.5 --scale '[0.4, 1.2]' --multi-scale 0.3 --freeze 0 2.cv1 "
            "--optimizer NAdam --iou-thres 0.5 --conf-thres 0.0001 --max-det 20 --split train --score-as yolov7"
        )
        self.result(f"{line} --name whole")
        self.stop(f"{line} --name cut")
        self.assert_refused("train --resume --multi-scale 0.2", "--multi-scale")
        self.result("train --resume --multi-scale 0.3")
        self.assert_same_results(f"{RUNS}/whole", f"{RUNS}/cut")


class Freezing(KeysTest):
    def test_only_the_listed_layers_and_modules_keep_their_weights(self):
        self.write("free.yaml", ANCHOR_FREE)
        line = f"{QUICK} --weights '' --cfg free.yaml --epochs 1"
        start = read_checkpoint(self.read(self.result(f"{line} --freeze 3 --lr0 0")["save_dir"] + LAST))[1]
        end = read_checkpoint(self.read(self.result(f"{line} --freeze 1 2.cv1")["save_dir"] + LAST))[1]
        for module, is_frozen in (("0", False), ("1", True), ("2.cv1", True), ("2.cv2", False)):
            for name in (f"model.{module}.conv.weight", f"model.{module}.bn.running_var"):
                self.assertEqual(start[name] == end[name], is_frozen, name)
        self.assert_refused(f"{line} --freeze 2.cv9", "no module model.2.cv9")


class Lengths(KeysTest):
    def rows(self, name="exp"):
        return self.read(f"{RUNS}/{name}/results.csv").splitlines()

    def test_a_finished_run_is_lengthened_in_its_folder(self):
        self.result(f"{QUICK} --epochs 2 --lr0 0.003 --classes 0 1")
        history = self.rows()
        self.assert_refused("train --resume", "--epochs")
        self.assert_refused("train --resume --epochs 2", "finished run of 2 epochs")
        self.assert_refused("train --resume --epochs 4 --lr0 0.1", "lr0")
        # This kill comes after results.csv has the third epoch, and before the checkpoint does.
        killed = run(self.folder, "train --resume --epochs 4", (signal.SIGKILL, 1, LAST))
        self.assertEqual((killed.returncode, len(self.rows())), (-signal.SIGKILL, 4))
        result = self.result("train --resume --epochs 4 --lr0 0.003")
        self.assertEqual((result["epochs"], result["save_dir"]), (4, str(self.folder / RUNS / "exp")))
        self.assertEqual((self.rows()[:3], len(self.rows())), (history, 5))
        self.assertIn(b'classes: ["0","1"]\n', self.read(f"{RUNS}/exp/opt.yaml"))
        self.assertIn(b"epochs: 4\n", self.read(f"{RUNS}/exp/opt.yaml"))
        best = max(0.1 * float(row["metrics/mAP_0.5"]) + 0.9 * float(row["metrics/mAP_0.5:0.95"])
                   for row in self.table(f"{RUNS}/exp/results.csv"))  # fmt: skip
        self.assertGreater(best, 0)
        self.assertAlmostEqual(0.1 * result["map50"] + 0.9 * result["map"], best, places=4)

        self.write("copy.safetensors", self.read(f"{RUNS}/exp{LAST}"))
        self.assert_refused("train --resume copy.safetensors --epochs 6", "--weights")
        self.write(f"{RUNS}/exp/results.csv", "my notes")
        self.assert_refused("train --resume --epochs 6", "results.csv", "--weights")

    def test_a_stopped_run_takes_another_length(self):
        # With a constant rate and no warm-up, the first epochs are the same whatever the length.
        self.write("free.yaml", ANCHOR_FREE)
        line = f"{QUICK} --weights '' --cfg free.yaml --lrf 1 --warmup-epochs 0 --close-mosaic 0 --nbs 4"
        self.result(f"{line} --epochs 4 --name whole")
        for name, epochs in (("longer", 3), ("shorter", 9)):
            self.stop(f"{line} --epochs {epochs} --name {name}", epochs=2)
            self.result("train --resume --epochs 4")
            self.assert_same_results(f"{RUNS}/whole", f"{RUNS}/{name}")

        self.stop(f"{line} --epochs 9 --name ended", epochs=2)
        self.assert_refused("train --resume --epochs 1", "already trained for 2")
        self.assertEqual(self.result("train --resume --epochs 2")["epochs"], 2)
        self.assertEqual(self.rows("ended"), self.rows("whole")[:3])
        self.assertNotIn("run", read_checkpoint(self.read(f"{RUNS}/ended{LAST}"))[0])


class Thresholds(KeysTest):
    def test_val_stores_the_best_thresholds_and_each_images_errors(self):
        # In this image, the first object gets another class, and one is added where there is none.
        labels = self.read("shapes/labels/val/00002.txt").decode()
        self.write("shapes/labels/val/00002.txt", f"{(int(labels[0]) + 1) % 3}{labels[1:]}0 0.02 0.02 0.04 0.04\n")
        result = self.result(VAL)
        self.assertIn(f"--conf-thres {result['best_confidence']:.3f}", self.said)
        stored = [row["best_confidence"] for row in self.table("runs/val/exp/thresholds.csv")]
        self.assertEqual(stored, [f"{one['best_confidence']:.3f}" for one in [result, *result["per_class"]]])

        rows = self.table("runs/val/exp/errors.csv")
        self.assertEqual(sum(int(row["objects"]) for row in rows), result["boxes"])
        self.assertEqual(
            [int(row["mistakes"]) for row in rows], sorted((int(row["mistakes"]) for row in rows), reverse=True)
        )
        edited = next(row for row in rows if row["image"].endswith("00002.png"))
        self.assertEqual(edited["wrong_class"], "1")
        self.assertRegex(edited["confusions"], r"^\w+ as \w+ \(1\)$")
        self.assertIn(result["per_class"][0]["name"], edited["missed_names"])

        self.result(f"{VAL} --conf-thres 0.999 --name strict")
        strict = self.table("runs/val/strict/errors.csv")
        self.assertEqual([row["missed"] for row in strict], [row["objects"] for row in strict])
        self.assertEqual((len(rows), len(strict)), (4, 4))

    def test_training_and_val_follow_the_same_family(self):
        seen = []
        for family in ("yolov5", "yolov7", "ultralytics"):
            trained = self.result(f"{QUICK} --epochs 1 --score-as {family}")
            scored = self.result(
                f"{VAL} --weights {trained['save_dir']}{LAST} --score-as {family}".replace(
                    "--weights start.safetensors", ""
                )
            )
            self.assertAlmostEqual(trained["map"], scored["map"], places=4)
            seen.append(scored["map"])
        self.assertEqual(len(set(seen)), 3)

    def test_a_stopped_run_of_an_earlier_release_keeps_its_rules(self):
        self.result("shapes --output whole --train-images 64 --val-images 4 --img 48")
        self.stop("train --resume start.safetensors --data whole/data.yaml --device cpu --noplots")
        stored = json.loads(read_checkpoint(self.read(f"{RUNS}/exp{LAST}"))[0]["run"])
        self.assertEqual((stored["score_as"], stored["nbs"]), ("yolov5", 64))
        self.assert_refused("train --resume start.safetensors --data whole/data.yaml --classes 0", "--classes")

    def test_a_search_of_an_earlier_release_keeps_its_rules_and_its_columns(self):
        self.write("free.yaml", ANCHOR_FREE)
        line = f"{QUICK} --weights '' --cfg free.yaml --epochs 1 --evolve 1"
        folder = "runs/evolve/exp"
        self.result(line)
        identity = self.read(f"{folder}/search.txt").decode()
        self.write(f"{folder}/search.txt", identity.replace('--score-as: "ultralytics"\n', ""))
        (first,) = self.table(f"{folder}/evolve.csv")
        del first["cutmix"], first["bgr"]
        self.write(f"{folder}/evolve.csv", f"{','.join(first)}\n{','.join(first.values())}\n")
        (self.folder / folder / ".yoke-output").unlink()
        self.assert_refused(f"{line} --resume --score-as ultralytics", "--score-as")
        self.result(f"{line} --resume")
        self.assertEqual([list(row) for row in self.table(f"{folder}/evolve.csv")], [list(first)] * 2)


if __name__ == "__main__":
    unittest.main()
