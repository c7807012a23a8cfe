"""Takes each command that writes through kills, full disks and repeats, in an order that a seed draws.

After every step, nobody else's file has changed, no weights are lost, and exit status 0 means whole outputs.
YOKE_TEST_SEEDS=N tries that many seeds instead of one.
"""

import itertools
import json
import os
import random
import signal
import unittest
from pathlib import Path

from faults import LAST, TRAIN, FaultTest, contents, in_parallel, run
from test_ranks import read_checkpoint

WEIGHTS = "--weights start.safetensors"
DATA = "--data shapes/data.yaml"
PLACE = "--project {out} --name run --exist-ok"
COMMANDS = {
    "train": f"{TRAIN} --epochs 2 --save-period 1 --cache none {PLACE}",
    "evolve": f"{TRAIN} --epochs 1 --evolve 1 --cache none --noplots {PLACE}",
    "val": f"val {WEIGHTS} {DATA} --device cpu --save-txt --save-json {PLACE}",
    "detect": f"detect {WEIGHTS} --source shapes/images/val --device cpu --save-txt --save-crop --output {{out}}/run",
    "check": f"check {WEIGHTS} {DATA} --img 48 {PLACE}",
    "export ONNX": f"export {WEIGHTS} --output {{out}}/run/model.onnx",
    "export state": f"export {WEIGHTS} --output {{out}}/run/state.safetensors",
    "dump": f"dump model.1 {WEIGHTS} --img 48 --device cpu --output {{out}}/run/dump.safetensors",
    "info": f"info {WEIGHTS} --layer 0 --graph {{out}}/run/graph.svg",
    "plan": f"plan {WEIGHTS} --img 48 --device cpu --picture {{out}}/run/arena.png",
    "bench": f"bench {WEIGHTS} --img 48 --batch 1 --steps 1 --device cpu --trace {{out}}/run/trace.json",
    "shapes": "shapes --train-images 2 --val-images 1 --img 48 --output {out}/run/new",
}
SENTINELS = [
    "out/notes.txt",
    "out/run2/hyp.yaml",
    "out/run/notes.txt",
    "out/run/download.partial",
    "out/run/.hidden",
    "out/run/labels/mine.txt",
    "out/run/crops/circle/mine.jpg",
    "out/run/weights/mine.safetensors",
    "out/run/weights/last.safetensors.7.partial",
    "out/run/generation-in-progress/notes.txt",
    "shapes/notes.txt",
    "start.onnx",
]
# Each holds times.
UNREPEATABLE = ("trace.json", ".yoke")


def outputs_in(folder):
    return {name: text for name, text in contents(folder).items() if not Path(name).name.startswith(".")}


class Walk:
    """One command's steps in one folder."""

    def __init__(self, test, name, seed):
        self.test, self.name, self.steps = test, name, []
        self.chance = random.Random(f"{name} {seed}")
        self.folder = test.new_folder()
        self.place = self.folder / "out/run"
        self.line = COMMANDS[name].format(out="out")
        self.trains = name in ("train", "evolve")
        self.weights = set()

        (self.folder / "clean/run").mkdir(parents=True)
        done = run(self.folder, COMMANDS[name].format(out="clean"))
        test.assertEqual(done.returncode, 0, done.stderr)
        self.whole = outputs_in(self.folder / "clean/run")
        test.assertTrue(any(self.whole.values()))
        for sentinel in SENTINELS:
            (self.folder / sentinel).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / sentinel).write_text(f"my {sentinel}")
        self.theirs = contents(self.folder)

    def go(self):
        steps = [self.kill, self.fill_disk, self.repeat] + [self.kill, self.kill, self.fill_disk] * self.trains
        self.chance.shuffle(steps)
        for step in [*steps, self.repeat, self.edit_an_output]:
            step()

    def kill(self):
        # Weights and tables are renamed twice: to their draft, and to their name.
        points = 2 * len(self.whole) * (2 if self.trains else 1)
        self.step({0, -signal.SIGKILL}, fault=(signal.SIGKILL, self.chance.randint(1, points), ""))

    def fill_disk(self):
        size = len(self.chance.choice([text for _, text in sorted(self.whole.items()) if text]))
        self.step({0, 1}, largest_file=self.chance.randrange(size))

    def repeat(self):
        self.step({0})

    def edit_an_output(self):
        name = self.chance.choice(sorted(name for name in self.whole if not name.endswith(".yoke")))
        self.steps.append(f"edit {name}")
        (self.place / name).write_text("edited")
        done = run(self.folder, self.line)
        self.check(done.returncode in ((0, 2) if self.trains else (2,)), f"exit {done.returncode}: {done.stderr}")
        self.check(b"edited" in contents(self.place).values(), "the edit is lost")

    def step(self, statuses, **fault):
        last = Path(f"{self.place}{LAST}")
        resumes = last.exists() and "run" in read_checkpoint(last.read_bytes())[0] and self.chance.random() < 0.7
        line = f"train --resume {last}" if resumes else self.line
        # These two never do the same again: a dataset needs a new folder, and a search adds generations.
        is_again = (self.place / {"shapes": "new", "evolve": "evolve.csv"}.get(self.name, "never")).exists()
        self.steps.append(f"{line} {fault}")
        done = run(self.folder, line, **fault)
        refused = {2} if is_again and self.name == "shapes" else set()
        self.check(done.returncode in statuses | refused, f"exit {done.returncode}: {done.stderr}")

        now = contents(self.folder)
        for name, text in self.theirs.items():
            self.check(now.get(name) == text, f"{name} has changed")
        outputs = outputs_in(self.place)
        self.check_weights(outputs, goes_on=resumes or self.name == "evolve")
        for name, text in self.whole.items():
            if name.endswith(UNREPEATABLE):
                self.check(name != "trace.json" or name not in outputs or json.loads(outputs[name]), "an empty trace")
            elif done.returncode == 0 and not is_again:
                self.check(outputs.get(name) == text, f"exit 0, but {name} is not whole")
            elif not self.trains and self.name != "shapes":
                self.check(outputs.get(name, text) == text, f"{name} is there, but not whole")

    def check_weights(self, outputs, goes_on):
        """Only a run that goes on may replace weights, and then only its own two."""
        files = {
            name: text
            for name, text in outputs.items()
            if name.endswith(".safetensors") and f"out/run/{name}" not in self.theirs and "in-progress" not in name
        }
        for name, text in self.weights:
            is_renewed = goes_on and name in (LAST[1:], "weights/best.safetensors") and name in files
            self.check(is_renewed or text in files.values(), f"{name} is lost")
        for name, text in files.items():
            size = int.from_bytes(text[:8], "little")
            ends = [entry["data_offsets"][1] for entry in json.loads(text[8 : 8 + size]).values() if "shape" in entry]
            self.check(len(text) == 8 + size + max(ends), f"{name} is cut off")
        self.weights = set(files.items())

    def check(self, holds, fault):
        self.test.assertTrue(holds, "\n".join([fault, "after:", *self.steps]))


class NoFileLost(FaultTest):
    def test_each_command(self):
        def walk(case):
            try:
                return Walk(self, *case).go()
            except AssertionError as failure:
                return failure

        cases = list(itertools.product(COMMANDS, range(int(os.environ.get("YOKE_TEST_SEEDS", "1")))))
        for case, failure in zip(cases, in_parallel(walk, cases), strict=True):
            with self.subTest(case):
                self.assertIsNone(failure, str(failure))


if __name__ == "__main__":
    unittest.main()
