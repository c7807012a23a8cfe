"""A run owns its folder, keeps its settings, and goes on to the same bytes."""

import json
import os
import shutil
import signal
import subprocess
import unittest

from faults import LAST, TRAIN, FaultTest, contents, environment_for, run
from test_commands import TRAINED, YOKE
from test_ranks import read_checkpoint

SHORT = f"{TRAIN} --epochs 4 --noplots"
CPU = "--device cpu --threads 1"
RUNS = "runs/train"
BEST = "/weights/best.safetensors"
ANCHOR_FREE = """\
nc: 3
backbone:
  - [-1, 1, Conv, [8, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, C2f, [16]]
head:
  - [[2], 1, Detect, [nc]]
"""


class RunTest(FaultTest):
    def assert_same_results(self, *folders):
        for name in (LAST, BEST, "/results.csv"):
            self.assertTrue(self.read(folders[0] + name) == self.read(folders[1] + name), name)


class Folders(RunTest):
    def test_a_folder_that_is_not_the_runs_is_left_alone(self):
        self.stop(SHORT)
        for name in ("hyp.yaml", "results.csv", "weights/best.safetensors", "thesis.partial"):
            self.write(f"mine/{name}", f"my {name}")
        for place in ("mine/last.safetensors", "mine" + LAST):
            self.write(place, self.read(f"{RUNS}/exp{LAST}"))
        before = contents(self.folder / "mine")
        first = self.result("train --resume mine/last.safetensors --project elsewhere")
        second = self.result(f"train --resume mine{LAST}")
        self.assertEqual((first["save_dir"], second["save_dir"]), ("elsewhere/exp", f"{RUNS}/exp2"))
        self.assertTrue(contents(self.folder / "mine") == before)
        self.assertEqual(len(self.read("elsewhere/exp/results.csv").splitlines()), 5)

    def test_a_run_goes_on_elsewhere_if_asked_or_if_its_files_were_edited(self):
        self.result(f"{SHORT} --name whole")
        self.stop(f"{SHORT} --name cut", epochs=3)
        moved = self.result(f"train --resume {RUNS}/cut{LAST} --project other --name next")
        self.assertEqual(moved["save_dir"], "other/next")
        self.assert_same_results(f"{RUNS}/whole", "other/next")
        self.write(f"{RUNS}/cut/results.csv", "my notes")
        before = contents(self.folder / RUNS / "cut")
        self.assert_same_results(f"{RUNS}/whole", self.result("train --resume")["save_dir"])
        self.assertTrue(contents(self.folder / RUNS / "cut") == before)

    def test_a_folder_of_an_earlier_release_goes_on_in_place(self):
        self.result("shapes --output whole --train-images 64 --val-images 4 --img 48")
        stored = json.loads(read_checkpoint(TRAINED.read_bytes())[0]["run"])
        self.write("old" + LAST, TRAINED.read_bytes())
        self.write("old/opt.yaml", "seed: 0\ntraining_sizes: [48]\n")
        self.write("old/hyp.yaml", stored["hyperparameters"])
        self.write("old/results.csv", stored["progress"]["results"])
        self.write("old/notes.partial", "mine")
        line = f"train --resume old{LAST} --data whole/data.yaml --device cpu --noplots"
        # The folder has its record by then, but the checkpoint still has no id.
        self.assertEqual(run(self.folder, line, (signal.SIGKILL, 1, LAST)).returncode, -signal.SIGKILL)
        self.assertEqual(self.result(line)["save_dir"], str(self.folder / "old"))
        self.assertEqual(len(self.read("old/results.csv").splitlines()), 101)
        self.assertEqual(self.read("old/notes.partial"), b"mine")

    def test_a_second_run_in_a_folder_is_refused(self):
        environment = environment_for(self.folder, (signal.SIGSTOP, 2, LAST))
        with subprocess.Popen(
            [YOKE, *SHORT.split()], cwd=self.folder, env=environment, stderr=subprocess.PIPE
        ) as first:
            os.waitpid(first.pid, os.WUNTRACED)
            try:
                self.assert_refused("train --resume", "in use")
                self.assert_refused(f"{SHORT} --exist-ok", "in use")
            finally:
                first.send_signal(signal.SIGCONT)
            self.assertEqual(first.wait(), 0)

    def test_exist_ok_moves_the_earlier_run_aside_whole(self):
        self.stop(f"{TRAIN} --epochs 4 --save-period 1", epochs=2)
        earlier = contents(self.folder / RUNS / "exp")
        self.write(f"{RUNS}/exp/job.log", "mine")
        self.result(f"{SHORT} --weights {RUNS}/exp{BEST} --exist-ok")
        (aside,) = (self.folder / RUNS / "exp").glob("earlier*")
        self.assertTrue(contents(aside) == earlier)
        self.assertEqual(self.read(f"{RUNS}/exp/job.log"), b"mine")
        self.assertEqual(self.result(f"train --resume {aside}{LAST}")["save_dir"], str(aside))
        self.write("mine/hyp.yaml", "lr0: 0.02")
        self.assert_refused(f"{SHORT} --project . --name mine --exist-ok", "mine/hyp.yaml")
        self.assertEqual(contents(self.folder / "mine"), {"hyp.yaml": b"lr0: 0.02"})

    def test_a_search_moves_the_run_that_it_starts_from_aside(self):
        self.result(SHORT)
        best = self.read(f"{RUNS}/exp{BEST}")
        search = f"{SHORT} --weights {RUNS}/exp{BEST} --evolve 2"
        self.result(f"{search} --project apart")
        self.result(f"{search} --project {RUNS} --resume")
        (aside,) = (self.folder / RUNS / "exp").glob("earlier*")
        self.assertTrue(self.read(f"{aside}{BEST}") == best)
        self.assertEqual(self.read(f"{RUNS}/exp/evolve.csv"), self.read("apart/exp/evolve.csv"))

    def test_best_never_gets_worse(self):
        # From scratch, so that the scores rise.
        self.write("model.yaml", read_checkpoint(TRAINED.read_bytes())[0]["model"])
        self.write("hyp.yaml", "lr0: 0.3\nobj: 20\ncls: 4\nmosaic: 0\nscale: 0.1\nhsv_s: 0\nhsv_v: 0")
        self.result("shapes --output many --train-images 64 --val-images 8 --img 48")
        line = f"{SHORT} --weights '' --cfg model.yaml --hyp hyp.yaml --data many/data.yaml --epochs 20"
        self.stop(line)
        old = self.read(f"{RUNS}/exp{LAST}")
        finished = self.result("train --resume")
        self.assertGreater(finished["map50"], 0.05)
        best, last = self.read(f"{RUNS}/exp{BEST}"), self.read(f"{RUNS}/exp{LAST}")
        self.write(f"{RUNS}/exp/weights/old.safetensors", old)
        self.stop(f"train --resume {RUNS}/exp/weights/old.safetensors")
        self.assertTrue(self.read(f"{RUNS}/exp{LAST}") == last)
        self.write(f"{RUNS}/exp{LAST}", old)
        self.stop(f"train --resume {RUNS}/exp{LAST}")
        self.assertTrue(self.read(f"{RUNS}/exp{BEST}") == self.read(f"{RUNS}/exp2{BEST}") == best)

    def test_a_kill_beside_a_rename_loses_nothing(self):
        line = f"{SHORT} --epochs 2 --save-period 1"
        self.result(f"{line} --name whole")
        for name, point in (("early", 2), ("late", 3)):
            run(self.folder, f"{line} --name {name}", (signal.SIGKILL, point, LAST))
            self.result(f"train --resume {RUNS}/{name}{LAST} {CPU}")
        run(self.folder, f"{line} --name end", (signal.SIGKILL, 4, LAST))
        for name in ("early", "late", "end"):
            self.assert_same_results(f"{RUNS}/whole", f"{RUNS}/{name}")
            self.assertTrue(
                contents(self.folder / RUNS / name / "weights") == contents(self.folder / RUNS / "whole/weights")
            )

    def test_a_long_run_of_brief_epochs_writes_each_row_a_bounded_number_of_times(self):
        self.result("shapes --output two --train-images 2 --val-images 1 --img 32")
        line = f"{SHORT} --data two/data.yaml --img 32 --epochs 600 --noval --nosave"
        # It would be killed at its 500th table. However slow the machine, an epoch takes less than a second.
        self.result(line, fault=(signal.SIGKILL, 1000, "/results.csv"))
        self.assertEqual(len(self.read(f"{RUNS}/exp/results.csv").splitlines()), 601)

    def test_closed_streams_reach_no_file(self):
        done = run(self.folder, SHORT, before=["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"])
        self.assertEqual(done.returncode, 0)
        done = run(self.folder, SHORT, before=["sh", "-c", 'exec "$@" 2>&-', "sh"])
        self.assertEqual(done.returncode, 0)
        files = contents(self.folder / RUNS)
        self.assertEqual(sum("tfevents" in name for name in files), 2)
        self.assertEqual([name for name, text in files.items() if b"img/s" in text], [])


class Resuming(RunTest):
    def test_a_hangup_saves_and_the_unfinished_run_is_picked(self):
        # Under nohup the signal is ignored, and yoke would inherit that.
        self.addCleanup(signal.signal, signal.SIGHUP, signal.signal(signal.SIGHUP, signal.SIG_DFL))
        self.stop(f"{SHORT} --name cut", by=signal.SIGHUP)
        self.assertIn("and saved", self.said)
        self.result(f"{SHORT} --name whole", fault=(signal.SIGHUP, 2, LAST), before=["nohup"])
        self.assertTrue(self.result("train --resume")["save_dir"].endswith("cut"))
        self.assert_same_results(f"{RUNS}/whole", f"{RUNS}/cut")

    def test_three_ranks_stop_within_an_epoch_to_the_same_bytes(self):
        line = f"{SHORT} --nproc-per-node 3"
        self.result(f"{line} --name whole")
        self.stop(f"{line} --name cut")
        self.assertIn("after batch 1 of 3", self.said)
        self.result("train --resume --device cpu --nproc-per-node 3")
        self.assert_same_results(f"{RUNS}/whole", f"{RUNS}/cut")

    def test_a_memory_limit_is_kept_with_the_same_plan(self):
        line = (
            f"{SHORT} --weights '' --cfg yolov7-tiny --img 160 --batch-size 12 --epochs 2 --optimizer Adam --cache none"
        )
        limit = self.result(f"{line} --epochs 1 --name roomy")["planned_bytes"] - 45_000_000
        self.result(f"{line} --memory-limit {limit} --name whole")
        self.assertIn("micro-batches", self.said)
        self.stop(f"{line} --memory-limit {limit} --name cut", by=signal.SIGKILL)
        self.assertLessEqual(self.result(f"train --resume {CPU}")["peak_bytes"], limit)
        self.assert_same_results(f"{RUNS}/whole", f"{RUNS}/cut")

    def test_another_dataset_is_refused_and_edits_are_announced(self):
        self.result(f"{SHORT} --name whole")
        self.stop(SHORT)
        self.result("shapes --output other --train-images 12 --val-images 4 --img 48 --seed 1")
        self.assert_refused("train --resume --data other/data.yaml", "other training images")
        self.write("shapes/named.yaml", self.read("shapes/data.yaml").replace(b"square", b"kite"))
        self.assert_refused("train --resume --data shapes/named.yaml", "square", "kite")

        shutil.copytree(self.folder / "shapes", self.folder / "moved")
        resume = f"train --resume {RUNS}/exp{LAST} --data moved/data.yaml"
        self.result(f"{resume} --name moved")
        self.assertNotIn("changed", self.said)
        self.assert_same_results(f"{RUNS}/whole", f"{RUNS}/moved")
        self.write("moved/labels/train/00000.txt", "0 0.5 0.5 0.3 0.3")
        self.result(f"{resume} --name edited")
        self.assertIn("training labels or images have changed", self.said)
        self.assertFalse(self.read(f"{RUNS}/edited{LAST}") == self.read(f"{RUNS}/whole{LAST}"))
        (self.folder / "moved/images/train/00001.png").unlink()
        self.result(f"{resume} --name fewer")
        self.assertIn("without 1 of its 12 training images", self.said)

    def test_the_best_score_is_that_on_edited_labels(self):
        self.stop(SHORT)
        for path in (self.folder / "shapes/labels/val").iterdir():
            path.write_text(path.read_text() + "0 0.5 0.5 0.9 0.1\n1 0.5 0.5 0.1 0.9\n2 0.5 0.9 0.9 0.1\n")
        trained = self.result("train --resume")
        scored = self.result(f"val --weights {RUNS}/exp{BEST} --data shapes/data.yaml --device cpu --project ''")
        self.assertGreater(scored["map50"], 0.1)
        self.assertAlmostEqual(trained["map50"], scored["map50"], places=4)


class Optimiser(RunTest):
    LINE = f"{SHORT} --weights '' --cfg free.yaml --epochs 2"

    def setUp(self):
        super().setUp()
        self.write("free.yaml", ANCHOR_FREE)

    def test_a_runs_own_file_repeats_it(self):
        for name, flag, said in (("auto", "", "AdamW at a rate of 0.00143"), ("rms", "--optimizer rmsprop", "RMSProp")):
            self.result(f"{self.LINE} {flag} --name {name}")
            self.result(f"{self.LINE} --hyp {RUNS}/{name}/hyp.yaml --name {name}-again")
            self.assertIn(f"Using {said}", self.said)
            self.assert_same_results(f"{RUNS}/{name}", f"{RUNS}/{name}-again")

    def test_a_given_value_is_used(self):
        for text, said in (
            ("lr0: 0.002", "AdamW at a rate of 0.002, with momentum 0.9."),
            ("momentum: 0.8", "AdamW at a rate of 0.00143, with momentum 0.8."),
            ("optimizer: sgd", "SGD at a rate of 0.01, with momentum 0.937."),
        ):
            self.write("hyp.yaml", text)
            self.result(f"{self.LINE} --hyp hyp.yaml")
            self.assertIn(said, self.said)

    def test_the_file_of_a_search_repeats_its_best_generation(self):
        self.result(f"{self.LINE} --evolve 2")
        self.result(f"{self.LINE} --hyp runs/evolve/exp/hyp_evolve.yaml --noval")
        self.assertTrue(self.read(f"{RUNS}/exp{BEST}") == self.read(f"runs/evolve/exp{BEST}"))

    def test_the_length_of_a_run_is_counted_with_its_automatic_batch(self):
        # In batches of 64 this would be 12,000 steps, which is too long for AdamW.
        self.result("shapes --output many --train-images 100 --val-images 1 --img 32")
        self.stop(f"{self.LINE} --data many/data.yaml --img 32 --batch-size -1 --epochs 6000")
        self.assertIn("largest batch that fits is 100", self.said)
        self.assertIn("Using AdamW", self.said)


if __name__ == "__main__":
    unittest.main()
