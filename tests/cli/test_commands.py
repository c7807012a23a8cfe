"""Runs the yoke command as a user does. $YOKE is the executable; under the shim, it trains on GPU 0."""

import csv
import json
import os
import pty
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

YOKE = os.environ["YOKE"]
ON_GPU = os.environ.get("YOKE_TEST_DEVICES") == "gpu"
DEVICE = "--device 0" if ON_GPU else "--device cpu"
SMALL_MODEL = """\
nc: 80
anchors: [[8, 8, 12, 12], [16, 16, 24, 24]]
backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, C3, [32]]
  - [-1, 1, Conv, [32, 3, 2]]
head:
  - [-1, 1, SP, [5]]
  - [[2, 4], 1, IDetect, [nc, anchors]]
"""
# A small model that has learned the shapes at 48 pixels.
TRAINED = Path(__file__).resolve().parent.parent / "formats/0.2.0/stopped.safetensors"
TRAIN = f"train --cfg small.yaml --data shapes/data.yaml --img 48 --batch-size 4 {DEVICE}"


class CommandTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        (self.folder / "small.yaml").write_text(SMALL_MODEL)
        self.result("shapes --output shapes --train-images 10 --val-images 3 --img 48")

    def start(self, line, **streams):
        words = ["" if word == "''" else word for word in line.split()]
        environment = {**os.environ, "XDG_CACHE_HOME": str(self.folder / "cache")}
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
        return subprocess.Popen([YOKE, *words], cwd=self.folder, env=environment, text=True, **streams)

    def result(self, line):
        process = self.start(line + " --json")
        output, self.said = process.communicate()
        self.assertEqual(process.returncode, 0, self.said)
        return json.loads(output)

    def assert_refused(self, line, *mentions):
        process = self.start(line)
        output, said = process.communicate()
        self.assertEqual((process.returncode, output), (2, ""), said)
        messages = [line for line in said.splitlines() if line.startswith("yoke: ")]
        self.assertEqual(messages, said.splitlines()[-1:])
        for mention in mentions:
            self.assertIn(mention, messages[0])

    def weights(self, run, which="last"):
        return (self.folder / "runs/train" / run / f"weights/{which}.safetensors").read_bytes()


class Training(CommandTest):
    def test_a_run_leaves_results_that_val_confirms(self):
        # In 16 bits, folding the batch norms for val rounds the weights differently.
        exact = "--precision fp32"
        trained = self.result(f"{TRAIN} --cfg '' --weights {TRAINED} --epochs 2 --multi-scale {exact}")
        self.assertLessEqual(
            {"save_dir", "epochs", "map50", "map", "seconds", "images_per_second", "peak_bytes"}, set(trained)
        )
        self.assertNotIn("\r", self.said)
        run = self.folder / trained["save_dir"]
        self.assertLessEqual(
            {"best.safetensors", "last.safetensors", "results.csv", "opt.yaml", "hyp.yaml", "report.html"},
            {path.name for path in run.rglob("*.*")},
        )
        rows = list(csv.DictReader((run / "results.csv").read_text().splitlines()))
        self.assertEqual([row["epoch"] for row in rows], ["0", "1"])
        self.assertGreater(float(rows[1]["val/box_loss"]), 0)

        best = run / "weights/best.safetensors"
        scored = self.result(
            f"val --weights {best} --data shapes/data.yaml --batch 2 --project scored {DEVICE} {exact}"
        )
        self.assertTrue((self.folder / "scored/exp/predictions.jpg").exists())
        self.assertEqual(scored["images"], 3)
        self.assertEqual(scored["boxes"], sum(entry["boxes"] for entry in scored["per_class"]))
        self.assertGreater(trained["map50"], 0.3)
        self.assertAlmostEqual(scored["map50"], trained["map50"], places=6)

    def test_a_killed_run_resumes_to_the_same_bytes(self):
        command = f"{TRAIN} --epochs {8 if ON_GPU else 150} --multi-scale 32 48"
        self.result(f"{command} --name whole --workers 1")
        with self.start(f"{command} --name cut") as process:
            next(line for line in process.stderr if line.startswith("Epoch"))
            process.send_signal(signal.SIGKILL)
        self.assert_refused("train --resume --seed 9", "--seed")
        self.assertTrue(self.result(f"train --resume {DEVICE}")["save_dir"].endswith("cut"))
        self.assertTrue(self.weights("cut") == self.weights("whole"))
        whole, cut = ((self.folder / "runs/train" / run / "results.csv").read_text() for run in ("whole", "cut"))
        self.assertEqual(cut, whole)
        self.assert_refused(f"train --resume {DEVICE}", "finished", "--weights")

    @unittest.skipUnless(ON_GPU, "needs a GPU or the shim")
    def test_autotuning_is_remembered_and_float16_trains(self):
        self.result(f"{TRAIN} --epochs 1 --autotune --precision fp16")
        (cache,) = (self.folder / "cache/yoke").glob("*.txt")
        choices = cache.read_text()
        self.assertIn("filter gradient of f16", choices)
        self.result(f"{TRAIN} --epochs 1 --autotune --precision fp16 --no-cuda-graphs")
        self.assertEqual(cache.read_text(), choices)
        self.assertTrue(self.weights("exp") == self.weights("exp2"))


@unittest.skipIf(ON_GPU, "the device makes no difference")
class OnTheCpu(CommandTest):
    def test_it_learns(self):
        self.result("shapes --output many --train-images 256 --val-images 32 --img 64")
        (self.folder / "hyp.yaml").write_text("lr0: 0.3\nobj: 20\ncls: 4\nmosaic: 0\nscale: 0.1\nhsv_s: 0\nhsv_v: 0")
        line = "train --cfg small.yaml --hyp hyp.yaml --data many/data.yaml --img 64 --batch 8 --epochs 25 --noval"
        self.assertGreater(self.result(f"{line} {DEVICE}")["map50"], 0.5)

    def test_fine_tuning_rect_and_automatic_batches(self):
        (self.folder / "small.yaml").write_text(SMALL_MODEL, encoding="utf-16")
        self.result(f"{TRAIN} --weights '' --epochs 1")
        self.result(f"train --weights runs/train/exp/weights/last.safetensors --data shapes/data.yaml --img 50 "
                    f"--epochs 1 --rect --batch-size -1 {DEVICE}")  # fmt: skip
        for mention in ("Starting from", "Using 56 pixels", "largest batch that fits is 10", "runs/train/exp2"):
            self.assertIn(mention, self.said)

    def test_a_lone_checkpoint_resumes_with_its_own_settings(self):
        with self.start(f"{TRAIN} --epochs 200 --nosave --noplots") as process:
            next(line for line in process.stderr if line.startswith("Epoch"))
            process.send_signal(signal.SIGTERM)
            process.communicate()
        self.assert_refused(f"train --resume --sync-bn {DEVICE}", "--sync-bn")
        stopped = self.weights("exp")
        with self.start(f"train --resume {DEVICE}") as process:
            for _ in range(3):
                next(line for line in process.stderr if line.startswith("Epoch"))
            process.send_signal(signal.SIGKILL)
        self.assertTrue(self.weights("exp") == stopped)

        with self.start(f"{TRAIN} --epochs 60 --name whole") as process:
            next(line for line in process.stderr if line.startswith("Epoch  3"))
            process.send_signal(signal.SIGKILL)
        (self.folder / "copy").mkdir()
        (self.folder / "copy/last.safetensors").write_bytes(self.weights("whole"))
        folder = self.result(f"train --resume copy/last.safetensors {DEVICE}")["save_dir"]
        self.assertTrue((self.folder / folder / "weights/best.safetensors").exists())

    def test_a_search_settles_the_optimiser_once(self):
        folder = (
            self.folder / self.result(f"{TRAIN} --cfg yolov8n --img 64 --epochs 1 --evolve 2 --noplots")["save_dir"]
        )
        self.assertEqual(self.said.count("Using AdamW"), 1)
        first = next(csv.DictReader((folder / "evolve.csv").read_text().splitlines()))
        self.assertAlmostEqual(float(first["lr0"]), 0.01 / 7, places=5)

    def test_a_last_epoch_that_overflows_is_not_saved(self):
        (self.folder / "hyp.yaml").write_text("lr0: 100\nweight_decay: 1\nwarmup_epochs: 0")
        for epochs in range(2, 60):
            process = self.start(f"{TRAIN} --hyp hyp.yaml --epochs {epochs} --name {epochs} --noplots")
            said = process.communicate()[1]
            if process.returncode != 0:
                break
            last = (self.folder / f"runs/train/{epochs}/results.csv").read_text().splitlines()[-1]
            self.assertNotRegex(last, "nan|inf")
        self.assertIn(f"diverged in epoch {epochs}", said)

    def test_a_terminal_gets_a_bar(self):
        reader, writer = pty.openpty()
        with self.start(f"{TRAIN} --batch-size 2 --epochs 2", stderr=writer) as process:
            self.assertEqual(process.wait(), 0)
        self.assertRegex(os.read(reader, 1 << 16).decode(), r"\r.*Epoch \d/2 \[#*-*\] \d/5  loss .* img/s .* left")
        os.close(reader)
        os.close(writer)

    def test_a_limit_is_kept_by_recomputing_then_splitting_then_refusing(self):
        command = f"{TRAIN} --cfg yolov7-tiny --img 320 --batch-size 8 --epochs 1"
        roomy = self.result(command)
        self.assertAlmostEqual(roomy["planned_bytes"] / roomy["peak_bytes"], 1, delta=0.1)
        limit = roomy["planned_bytes"] - 12_000_000
        self.assertLess(self.result(f"{command} --memory-limit {limit}")["peak_bytes"], limit)
        self.assertIn("Results do not change", self.said)
        self.assertTrue(self.weights("exp") == self.weights("exp2"))
        limit -= 70_000_000
        self.assertLess(self.result(f"{command} --memory-limit {limit}")["peak_bytes"], limit)
        self.assertIn("per micro-batch", self.said)
        self.assert_refused(f"{command} --img 4096 --memory-limit 1GB", "(1000000000 bytes)", "pixels would fit")
        self.assertEqual(len(list((self.folder / "runs/train").iterdir())), 3)

    def test_yolov7_w6_fits_an_11_gb_card(self):
        line = "plan --cfg yolov7-w6 --img 1280 --precision fp16 --gpu 2080ti --memory-limit 10.76GiB"
        for more in (
            "--batch-size 8 --picture arena.png",
            "--batch-size 16 --epochs 3 --noval",
            "--batch-size 8 --multi-scale",
        ):
            plan = self.result(f"{line} {more}")
            self.assertEqual((plan["fits"], plan["micro_batches"]), (True, 1))
            self.assertLessEqual(plan["total_bytes"], 10.76 * 2**30)
        self.assertEqual(len(plan["sizes"]), 22)
        self.assertEqual((self.folder / "arena.png").read_bytes()[1:4], b"PNG")
        largest = self.result(f"{line} --batch-size -1")["batch_size"]
        self.assertEqual([self.result(f"{line} --batch {n}")["micro_batches"] for n in (largest, largest + 1)], [1, 2])
        self.assertFalse(self.result(f"{line} --memory-limit 2GiB")["fits"])

    def test_info_bench_and_doctor(self):
        info = self.result("info --cfg yolov7-tiny.yaml")
        self.assertEqual((info["parameters"], info["strides"], len(info["layers"])), (6228762, [8, 16, 32], 78))
        self.assertAlmostEqual(info["gflops"], 13.7, delta=0.05)
        bench = self.result(f"bench --cfg small.yaml --img 64 --batch 2 --steps 2 --profile {DEVICE}")
        self.assertAlmostEqual(bench["images_per_second"] * bench["seconds_per_step"], 2)
        self.assertTrue(all(op["flops"] > 0 < op["bytes"] for op in bench["ops"] if op["op"].startswith("conv")))
        self.assertTrue(self.result("doctor")["passed"])

    def test_bad_input_is_named(self):
        for name, old, new in (("module", "C3", "C4"), ("from", "[2, 4]", "[2, 9]"),
                               ("concat", "-1, 1, SP, [5]", "[-1, 0], 1, Concat, [1]")):  # fmt: skip
            (self.folder / f"{name}.yaml").write_text(SMALL_MODEL.replace(old, new))
        for flags, *mentions in (
            ("--cfg module.yaml", "module.yaml:6", "C4"),
            ("--cfg from.yaml", "from.yaml:10", "from"),
            ("--cfg concat.yaml", "concat.yaml:9", "Concat"),
            ("--cfg none.yaml", "none.yaml"),
            ("--hyp none.yaml", "none.yaml"),
            ("--data none.yaml", "none.yaml"),
            ("--weights none.safetensors", "none.safetensors"),
            ("--weights small.yaml", "small.yaml", "safetensors"),
            ("--epohcs 3", "--epohcs", "did you mean --epochs"),
            ("--epochs 0", "--epochs"),
            ("--batch-size 0", "--batch-size"),
            ("--img big", "--img-size"),
            ("--img 96 64 32", "--img-size"),
            ("--multi-scale 9", "--multi-scale"),
            ("--memory-limit lots", "--memory-limit"),
            ("--precision bf16", "--precision"),
            ("--device 99", "--device 99"),
            ("--cfg yolov8n --label-smoothing 0.1", "label smoothing"),
            ("--entity team", "--entity"),
            ("--project small.yaml", "--project"),
        ):
            with self.subTest(flags):
                self.assert_refused(f"{TRAIN} {flags}", *mentions)
        self.assert_refused("shapes --output shapes", "not empty")
        self.assertFalse((self.folder / "runs").exists())


if __name__ == "__main__":
    unittest.main()
