"""Trains a model for each task with yoke and with Ultralytics, on real data, and compares the two.

Both programs get the same `key=value` words, and start from the same published weights or from none. Ultralytics
scores the last weights of both. Its times leave out Python's start, and those for each image also leave out
loading the model.
"""

import argparse
import shutil
import statistics
import sys
from dataclasses import dataclass, field
from pathlib import Path

from contest import Result, duration, run

Settings = dict[str, object]
START = "weights/yolo11n-pose.pt"


@dataclass(frozen=True)
class Case:
    """The paths of a case are relative to its copy of the data."""

    model: str
    # Folders of the shared data, and where each is copied to. Ultralytics writes caches beside a dataset.
    folders: dict[str, str]
    # The key of the score among Ultralytics' metrics.
    score: str
    imgsz: int
    epochs: int
    data: str = "data.yaml"
    # The images that `detect` is timed on.
    source: str = "images/val"
    settings: Settings = field(default_factory=dict)
    # The keys that choose labels, which training and scoring both get.
    labels: Settings = field(default_factory=dict)


CASES = {
    "detect": Case(
        "yolo26n.yaml", {"bccd": "."}, "metrics/mAP50-95(B)", imgsz=320, epochs=30, settings={"pretrained": False}
    ),
    # Eighty images cannot teach eighty classes, so this case learns only people's masks.
    "segment": Case(
        "yolo11n-seg.yaml",
        {"coco-people": "."},
        "metrics/mAP50-95(M)",
        imgsz=320,
        epochs=12,
        settings={"batch": 8, "nbs": 8, "optimizer": "AdamW", "lr0": 0.0003, "warmup_epochs": 0, "val": False},
        labels={"classes": [0], "single_cls": True},
    ),
    "pose": Case(
        "yolo11n-pose.yaml",
        {"coco-people/pose": ".", "coco-people/images": "images"},
        "metrics/mAP50-95(P)",
        imgsz=320,
        epochs=8,
        settings={"nbs": 16, "optimizer": "AdamW", "lr0": 0.0002, "warmup_epochs": 0},
    ),
    "obb": Case(
        "yolo11n-obb.yaml",
        {"hit-uav": "."},
        "metrics/mAP50-95(B)",
        imgsz=320,
        epochs=4,
        settings={"batch": 8, "nbs": 8, "optimizer": "AdamW", "lr0": 0.002, "warmup_epochs": 1, "warmup_bias_lr": 0.0},
    ),
    "classify": Case(
        "yolo11n-cls.yaml",
        {"bccd-crops": "."},
        "metrics/accuracy_top1",
        imgsz=128,
        epochs=6,
        data=".",
        source="*/*/*.jpg",
    ),
}
COLUMNS = ["Task", "Score", "Training time", "Peak memory", "`val`, an image", "`detect`, an image", "Crowded"]


class Comparison:
    def __init__(self, task: str, options: argparse.Namespace, folder: Path) -> None:
        self.task = task
        self.case = CASES[task]
        self.options = options
        self.folder = folder / task
        self.data = self.folder / "data"
        for source, target in self.case.folders.items():
            shutil.copytree(options.shared / "data" / source, self.data / target, dirs_exist_ok=True)
            for path in [self.data, *self.data.rglob("*")]:
                path.chmod(0o755)

    def common(self, name: str) -> Settings:
        place = {"project": str(self.folder), "name": name, "exist_ok": True}
        return {"imgsz": self.case.imgsz, "device": self.options.device, "threads": self.options.threads, **place}

    def yoke(self, mode: str, settings: Settings) -> Result:
        words = [f"{key}={value}" for key, value in {**self.common(f"yoke-{mode}"), **settings}.items()]
        flags = [] if mode == "predict" else ["--json"]
        return run([str(self.options.yoke.resolve()), self.task, mode, *words, *flags], self.folder)

    def peer(self, mode: str, settings: Settings) -> Result:
        words = [f"{key}={value!r}" for key, value in {**self.common(f"peer-{mode}"), **settings}.items()]
        return run([sys.executable, str(Path(__file__).with_name("commands.py")), mode, *words], self.folder)

    def train(self) -> tuple[Result, Result]:
        settings = {
            "model": self.case.model,
            "pretrained": str((self.options.shared / START).resolve()),
            "data": str(self.data / self.case.data),
            "epochs": self.case.epochs,
            "batch": 16,
            "seed": self.options.seed,
            "amp": self.options.device != "cpu",
            "plots": False,
            **self.case.settings,
            **self.case.labels,
        }
        return self.yoke("train", settings), self.peer("train", settings)

    def scoring(self, weights: Path) -> Settings:
        return {"model": str(weights), "data": str(self.data / self.case.data), "plots": False, **self.case.labels}

    def score(self, weights: Path) -> float:
        return float(self.peer("val", self.scoring(weights)).report["metrics"][self.case.score])

    def detection_seconds(self, weights: Path, settings: Settings) -> tuple[float, float]:
        """For each image after the first. Neither program prints or saves its results."""
        source = self.data / self.case.source
        first = min(self.data.glob(self.case.source) if "*" in self.case.source else source.iterdir())
        detection = {"model": str(weights), "save": False, **settings}
        theirs = self.peer("predict", {**detection, "source": str(source)}).report
        whole, start = (self.yoke("predict", {**detection, "source": str(path)}).seconds for path in (source, first))
        return (whole - start) / (theirs["images"] - 1), theirs["seconds_per_image"]

    def seconds_per_image(self, weights: Path) -> list[tuple[float, float]]:
        """Of yoke and of the peer, for `val`, for `detect`, and for `detect` with a threshold that lets crowds in."""
        scoring = self.scoring(weights)
        ours, theirs = self.yoke("val", scoring).report, self.peer("val", scoring).report
        times = [(ours["milliseconds_per_image"] / 1000, theirs["loop_seconds"] / ours["images"])]
        times.append(self.detection_seconds(weights, {}))
        if self.task != "classify":
            times.append(self.detection_seconds(weights, {"conf": 0.0001}))
        return times

    def row(self) -> list[str]:
        ours, theirs = self.train()
        exported, their_weights = self.folder / "yoke.pt", self.folder / "peer-train/weights/last.pt"
        our_weights = self.folder / "yoke-train/weights/last.safetensors"
        run(
            [str(self.options.yoke.resolve()), "export", f"--weights={our_weights}", f"--output={exported}"],
            self.folder,
        )
        rounds = [self.seconds_per_image(their_weights) for _ in range(self.options.rounds)]
        times = [(ours.seconds, theirs.report["job_seconds"])]
        for pairs in zip(*rounds, strict=True):
            times.append((statistics.median(pair[0] for pair in pairs), statistics.median(pair[1] for pair in pairs)))
        cells = [f"{duration(our)} / {duration(their)}, {their / our:.1f}×" for our, their in times]
        peaks = ours.peak_bytes, theirs.peak_bytes
        return [
            f"{self.task}, {self.case.imgsz} pixels, {self.case.epochs} epochs",
            f"{self.score(exported):.3f} / {self.score(their_weights):.3f}",
            cells[0],
            f"{peaks[0] / 1e9:.2f} / {peaks[1] / 1e9:.2f} GB, {peaks[0] / peaks[1]:.0%}",
            *cells[1:],
        ]


def compare_tasks(options: argparse.Namespace, folder: Path) -> None:
    if not (options.shared / START).exists():
        print(f"The tasks are left out: {options.shared / START} does not exist. Name its folder with --shared.\n")
        return
    print(f"Each cell has yoke's figure and then Ultralytics'.\n\n| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    for task in options.tasks:
        cells = Comparison(task, options, folder).row()
        print(f"| {' | '.join(cells)} |{' |' * (len(COLUMNS) - len(cells))}", flush=True)
    print()
