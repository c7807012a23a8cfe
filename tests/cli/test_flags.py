"""Walks every flag that a command's --help lists, and every hyperparameter.

Each must change what the command gives, or be refused. Those that the manual lists as changing no result must
change none. A run keeps all of its own through --resume. A new flag fails here until it has an example below.
"""

import json
import re
import shutil
import signal
import unittest
from pathlib import Path

from faults import LAST, TRAIN, FaultTest, contents, in_parallel, run
from pictures import avi, png
from test_commands import SMALL_MODEL
from test_ranks import read_checkpoint
from test_resuming import ANCHOR_FREE

DOCS = Path(__file__).resolve().parents[2] / "docs"
WEIGHTS = "--weights start.safetensors"
DATA = "--data shapes/data.yaml"
STEP = f"{WEIGHTS} --img 48 --batch-size 4"
# Gradients round by the number of threads, and these commands also show it.
CPU = "--device cpu --threads 1"
BASES = {
    "train": f"{TRAIN} --epochs 2 --noplots",
    "val": f"val {WEIGHTS} {DATA} --device cpu --noplots",
    "detect": f"detect {WEIGHTS} --source shapes/images/val --device cpu",
    "track": f"track {WEIGHTS} --source a/1.png a/2.png a/3.png b/1.png --device cpu --nosave",
    "export": f"export {WEIGHTS}",
    "check": f"check {STEP} {DATA} --samples 8",
    "audit": f"audit {WEIGHTS} --data doubted/data.yaml --device cpu",
    "plan": f"plan {STEP} {CPU}",
    "info": f"info {WEIGHTS}",
    "bench": f"bench {STEP} --steps 1 {CPU}",
    "dump": f"dump model.1 'gradient/model.*' {STEP} {CPU}",
    "gradcheck": f"gradcheck SiLU --shape 1 2 2 8 {CPU}",
    "shapes": "shapes --output new --train-images 2 --val-images 1 --img 32",
    "doctor": "doctor",
    "settings": "settings",
}
WORSENING = "--data wrong/data.yaml --hyp other.yaml --epochs 10"
# What follows the flag. After a |, what both commands need for the flag to matter; a - takes a word away.
EXAMPLES = {
    "--agnostic-nms": "| --conf-thres 0 --iou-thres 0.1",
    "--args": "[8]",
    "--batch-size": "3",
    "--cache-images": "disk",
    "--cfg": "small.yaml",
    "--classes": "1",
    "--close-mosaic": "2",
    "--conf-thres": "0.6",
    "--data": "other/data.yaml",
    "--device": "99",
    "--dialect": "yolov7",
    "--epochs": "1",
    "--evolve": "1",
    "--exist-ok": "| --project taken",
    "--fraction": "0.5 0.5",
    "--freeze": "2",
    "--tile": "32",
    "--gpu": "h100",
    "--graph": "graph.svg",
    "--hang-timeout": "300",
    "--hyp": "other.yaml",
    "--img-size": "64",
    "--include": "safetensors",
    "--iou-thres": "0.95",
    "--label-smoothing": "0.1",
    "--layer": "0 | --graph graph.svg",
    "--line-thickness": "5",
    "--master-addr": "127.0.0.1",
    "--master-port": "29501",
    "--max-det": "1",
    "--max-wh": "0 | --end2end",
    "--memory-limit": "1MB",
    "--name": "mine",
    "--nbs": "4",
    "--nnodes": "2",
    "--node-rank": "1",
    "--noplots": "| -noplots",
    "--nproc-per-node": "2",
    "--opset": "17",
    "--optimizer": "RMSProp",
    "--output": "mine.safetensors",
    "--patience": f"1 | {WORSENING}",
    "--picture": "arena.png",
    "--plugin": "none.so",
    "--precision": "fp64",
    "--project": "mine",
    "--logdir": "mine",
    "--resume": "",
    "--samples": "4",
    "--save-conf": "| --save-txt",
    "--no-rect": "| --img 48 96",
    "--save-format": "1 | --save-txt",
    "--save-frames": "| --source clip.avi",
    "--save-period": "1",
    "--score-as": "ultralytics",
    "--seed": "1",
    "--shape": "1 4 4 8",
    "--source": "other/images/val",
    "--split": "train",
    "--steps": "2",
    "--sync-bn": "| --nproc-per-node 2",
    "--task": "train",
    "--threads": "1",
    "--trace": "trace.json",
    "--train-images": "3",
    "--val-images": "2",
    "--weights": "none.safetensors",
    "--workers": "1",
    "train --cos-lr": "| --epochs 3",
    "train --linear-lr": "| --epochs 3 --dialect yolov7",
    "train --no-cls-remap": "| --data shapes/five.yaml",
    "train --noautoanchor": "| --weights '' --cfg small.yaml --hyp anchors.yaml",
    "train --nosave": f"| {WORSENING}",
    "audit --augment": "| --no-augment",
    "audit --top": "1",
    "val --v5-metric": "| --score-as yolov7",
    "detect --data": "shapes/named.yaml",
    "detect --vid-stride": "2 | --source clip.avi --nosave",
    "track --match-thresh": "0",
    "track --new-track-thresh": "1",
    "track --no-fuse-score": "| --match-thresh 0.01",
    "track --persist": "| --save-mot",
    "track --track-buffer": "0",
    "track --track-high-thresh": "1",
    "track --track-low-thresh": "0.5",
    "track --tracker": "none.yaml",
    "export --agnostic-nms": "| --nms",
    "export --conf-thres": "0.6 | --nms",
    "export --dynamic": "| --img 64",
    "export --iou-thres": "0.9 | --nms",
    "export --max-det": "1 | --nms",
    "bench --hyp": "two-anchors.yaml",
    "bench --sync-bn": "| --nproc-per-node 2 --profile",
    **{f"bench {flag}": "| --profile" for flag in ("--adam", "--inference")},
    "bench --batch-size": "3 | --profile",
    "bench --dialect": "yolov7 | --profile",
    "bench --freeze": "2 | --profile",
    "bench --img-size": "64 | --profile",
    "bench --optimizer": "Adam | --profile",
    "bench --nproc-per-node": "2 | --profile",
    "shapes --task": "pose",
    "plan --hyp": "two-anchors.yaml",
    "plan --sync-bn": "| --nproc-per-node 2 --picture arena.png",
    "plan --data": "shapes/five.yaml",
    "plan --project": "mine | --picture arena.png",
}
# What depends on the clock, or on the memory that is free.
NOISE = re.compile(r"second|peak_bytes|planned_bytes|total_bytes|reserve_bytes|limit|free_bytes|^ops$")


def without_noise(value):
    if isinstance(value, dict):
        return {key: None if NOISE.search(key) else without_noise(item) for key, item in value.items()}
    return [without_noise(item) for item in value] if isinstance(value, list) else value


def flags_without_effect():
    """By command, from the manual."""
    section = (DOCS / "commands.md").read_text().split("## Flags that change no result")[1].split("\n## ")[0]
    listed = {command: set() for command in BASES}
    for commands, flags in re.findall(r"^\| (All|`.*?) \| (.*?) \|", section, re.MULTILINE):
        for command in BASES if commands == "All" else re.findall(r"`(\w+)`", commands):
            listed[command] |= set(re.findall(r"`(--[\w-]+)`", flags))
    return listed


class Flags(FaultTest):
    def setUp(self):
        super().setUp()
        self.write("small.yaml", SMALL_MODEL)
        self.write("free.yaml", ANCHOR_FREE)
        self.write("other.yaml", "lr0: 2\nwarmup_bias_lr: 2\nmosaic: 0\nbox: 0.1")
        self.write("two-anchors.yaml", "anchors: 2")
        self.write("anchors.yaml", "anchor_t: 1.05")
        self.write("taken/exp/notes.txt", "mine")
        self.write("shapes/named.yaml", self.read("shapes/data.yaml").replace(b"square", b"kite"))
        self.write("shapes/five.yaml", self.read("shapes/data.yaml").replace(b"square", b"a, b, c, d, e, f, g, h"))
        self.result("shapes --output other --train-images 4 --val-images 2 --img 48 --seed 1")
        for path in (shutil.copytree(self.folder / "other", self.folder / "doubted") / "labels/val").iterdir():
            path.write_text("0 0.2 0.2 0.3 0.3")
        for path in (shutil.copytree(self.folder / "other", self.folder / "wrong") / "labels/train").iterdir():
            path.write_text("0 0.5 0.5 0.2 0.2")

    def outcome(self, line):
        """All that the command gives but its settings files, which would show any flag. Or else its refusal."""
        folder = shutil.copytree(self.folder, self.new_folder(), dirs_exist_ok=True)
        before = contents(folder)
        done = run(folder, line if line.endswith("--json") else f"{line} --json")
        if done.returncode != 0:
            return {"status": done.returncode, "message": done.stderr.splitlines()[-1]}
        files = {
            name: hash(text)
            for name, text in contents(folder).items()
            if before.get(name) != text and not re.search(r"opt\.yaml|hyp\.yaml|\.yoke", name)
        }
        return {"status": 0, "json": without_noise(json.loads(done.stdout)), "files": files}

    def outcomes(self, lines):
        lines = sorted(set(lines))
        return dict(zip(lines, in_parallel(self.outcome, lines), strict=True))

    def pair(self, command, flag):
        """The command without the flag, and with it."""
        value, _, context = EXAMPLES.get(f"{command} {flag}", EXAMPLES.get(flag, "")).partition("|")
        base = BASES[command]
        for word in context.split():
            base = base.replace(f" -{word}", "") if re.fullmatch(r"-[a-z]+", word) else f"{base} {word}"
        return base, f"{base} {flag} {value}".strip()

    def test_each_flag_acts_or_is_refused(self):
        self.write("clip.avi", avi([self.read("shapes/images/val/00000.png")] * 4))
        for name in ("a/1.png", "a/3.png", "b/1.png"):
            self.write(name, self.read("shapes/images/val/00000.png"))
        self.write("a/2.png", png([[(114, 114, 114)] * 48] * 48))
        self.assertEqual(set(re.findall(r"^  ([a-z]+)\b", run(self.folder, "--help").stdout, re.MULTILINE)), set(BASES))
        helps = in_parallel(lambda command: run(self.folder, f"{command} --help").stdout, BASES)
        idle = flags_without_effect()
        acting, unchanged = {}, {}
        listed = {
            command: set(re.findall(r"^  (--[\w-]+)", text, re.MULTILINE)) - {"--help", "--json"}
            for command, text in zip(BASES, helps, strict=True)
        }
        # The others are those of detect itself.
        listed["track"] -= listed["detect"]
        for command, flags in listed.items():
            acting |= {f"{command} {flag}": self.pair(command, flag) for flag in flags - idle[command]}
            # All at once, and after whatever they exclude.
            given = [f"{flag} {EXAMPLES.get(flag, '').partition('|')[0]}" for flag in sorted(flags & idle[command])]
            if given:
                unchanged[command] = (BASES[command], " ".join([BASES[command], *given]))
        outcomes = self.outcomes(line for pair in [*acting.values(), *unchanged.values()] for line in pair)

        for name, (base, line) in acting.items():
            with self.subTest(name):
                if "built without" in outcomes[base].get("message", ""):
                    self.skipTest(outcomes[base]["message"])
                self.assertEqual(outcomes[base]["status"], 0, outcomes[base])
                self.assertIn(outcomes[line]["status"], (0, 2), outcomes[line])
                self.assertNotEqual(outcomes[line], outcomes[base], line)
                # That would be the example's fault.
                self.assertNotRegex(outcomes[line].get("message", ""), "required|unknown argument")
        for command, (base, line) in unchanged.items():
            with self.subTest(f"{command}, flags that change no result"):
                self.assertEqual(outcomes[line], outcomes[base], line)

    def test_each_hyperparameter_acts_or_is_refused(self):
        self.result(f"{TRAIN} --epochs 1 --noplots --project first")
        settings = dict(line.split(": ") for line in self.read("first/exp/hyp.yaml").decode().splitlines())
        values = {"optimizer": "Adam", "iou_loss": "giou", "anchors": 2, "anchor_t": 2, "perspective": 0.001,
                  "loss_ota": 0, "warmup_epochs": 2000, "copy_paste": 1, "paste_in": 1, "copy_paste_mode": "flip",
                  "cutmix": 1}  # fmt: skip
        models = {"dfl": "--weights '' --cfg free.yaml", "loss_ota": "--weights '' --cfg small.yaml",
                  "copy_paste_mode": "--copy-paste 1 --mosaic 0"}  # fmt: skip
        # Pasting needs polygons.
        for path in (self.folder / "shapes/labels/train").iterdir():
            rows = [[float(cell) for cell in line.split()] for line in path.read_text().splitlines()]
            path.write_text("".join(f"{c:.0f} {x - w / 2} {y - h / 2} {x + w / 2} {y - h / 2} {x} {y + h / 2}\n"
                                    for c, x, y, w, h in rows))  # fmt: skip
        pairs = {}
        for key in [*settings, "iou_t"]:
            self.write(f"{key}.yaml", f"{key}: {values.get(key, 0.3 if settings.get(key) == '0.7' else 0.7)}")
            base = f"{BASES['train']} --noval {models.get(key, '')}"
            pairs[key] = (base, f"{base} --hyp {key}.yaml")
        outcomes = self.outcomes(line for pair in pairs.values() for line in pair)
        for key, (base, line) in pairs.items():
            with self.subTest(key):
                self.assertEqual((outcomes[base]["status"], outcomes[line]["status"]), (0, 0), outcomes[line])
                self.assertEqual(outcomes[line] == outcomes[base], key == "iou_t")

    def test_hyperparameters_for_another_kind_of_head_are_refused(self):
        for model, project in (("free.yaml", "free"), ("small.yaml", "anchored")):
            self.result(f"{TRAIN} --weights '' --cfg {model} --epochs 1 --noplots --project {project}")
        for model, own, others in (
            ("free.yaml", "free/exp/hyp.yaml", ("hyp.scratch-low", "anchored/exp/hyp.yaml")),
            ("small.yaml", "anchored/exp/hyp.yaml", ("hyp.ultralytics", "free/exp/hyp.yaml")),
        ):
            plan = f"plan --cfg {model} --img 64 --batch-size 1 --device cpu --hyp"
            for hyp in (own, "hyp.shapes"):
                self.result(f"{plan} {hyp}")
            for hyp in others:
                self.assert_refused(f"{plan} {hyp}", hyp, "loss gains are on another scale")

    def test_each_setting_survives_a_resume(self):
        # Between them, they give every setting another value than its default.
        lines = [
            "--img 48x32 64 --multi-scale 0.7 1.3 --image-weights --quad --single-cls --close-mosaic 2 --freeze 1 "
            "--optimizer RMSProp --cos-lr --noautoanchor --seed 3 --precision fp64 --label-smoothing 0.1 --noval "
            "--save-period 1 --cache disk --memory-limit 2GB --workers 1 --no-cuda-graphs --autotune --dialect yolov7",
            "--rect --patience 3 --adam --linear-lr --sync-bn --nproc-per-node 2 --hang-timeout 300 --hyp anchors.yaml",
        ]
        start = f"{TRAIN} --epochs 4 --noplots"
        for index, line in enumerate(lines):
            self.result(f"{start} {line} --name whole{index}")
            self.stop(f"{start} {line} --name cut{index}")
            self.stop(f"train --resume --name cut{index}")
            stored = json.loads(read_checkpoint(self.read(f"runs/train/cut{index}{LAST}"))[0]["run"])
            self.assertEqual((stored["threads"], stored["device"]), (1, "cpu"))
            self.result(f"train --resume runs/train/cut{index}{LAST} --name on{index}")
            for name in (LAST, "/results.csv", "/hyp.yaml", "/opt.yaml"):
                self.assertEqual(*(self.read(f"runs/train/{run}{index}{name}") for run in ("whole", "on")))

    def test_a_flag_given_again_is_honoured_or_refused(self):
        self.stop(f"{TRAIN} --epochs 3 --noplots --cos-lr")
        text = run(self.folder, "train --help").stdout
        # These belong to one process, and not to the run.
        flags = set(re.findall(r"^  (--[\w-]+)", text, re.MULTILINE)) - {"--master-addr", "--master-port", "--json"}
        # These ask for what it does anyway.
        flags -= {"--help", "--resume", "--exist-ok", "--noplots", "--cos-lr"}
        examples = {**EXAMPLES, "--threads": "2", "--data": "other/data.yaml", "--epochs": "9"}

        def resume(flag):
            folder = shutil.copytree(self.folder, self.new_folder(), dirs_exist_ok=True)
            done = run(folder, f"train --resume runs/train/exp{LAST} {flag} {examples.get(flag, '').partition('|')[0]}",
                       (signal.SIGTERM, 1, "/hyp.yaml"))  # fmt: skip
            saved = max(folder.rglob("last.safetensors"), key=lambda path: path.stat().st_mtime_ns)
            record = json.loads(read_checkpoint(saved.read_bytes())[0]["run"])
            return done, {**record, "progress": None, "place": saved.relative_to(folder)}

        flags = ["", *sorted(flags)]
        (_, plain), *others = in_parallel(resume, flags)
        for flag, (done, record) in zip(flags[1:], others, strict=True):
            with self.subTest(flag):
                if done.returncode != 2:
                    self.assertIn("and saved", done.stderr)
                    self.assertNotEqual(record, plain)


if __name__ == "__main__":
    unittest.main()
