"""Times yoke beside PyTorch, ONNX Runtime and Ultralytics, in turns, and prints the ratios as Markdown tables."""

import argparse
import os
import random
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from contest import HEADER, Command, contest, duration, run, spread, time_alone
from python_comparison import compare_python
from task_comparison import CASES, compare_tasks
from tile_comparison import compare_tiles

HERE = Path(__file__).resolve().parent
MODELS = HERE.parent.parent / "models"
# A model full of the library's blocks, which no peer has.
BLOCKS = HERE.parent.parent / "examples/blocks.yaml"
NEWER_MODELS = ["yolo11n", "yolov9t", "yolov10n", "yolo12n", "yolo26n", "blocks"]
# Model, side and batch. A small and a large model of each family, and then sizes and widths that are not usual.
STEPS = [
    "yolov5n 320 16",
    "yolov5s 640 4",
    "yolov5l6 1280 1",
    "yolov7-tiny 640 8",
    "yolov7 640 2",
    "yolov7-w6 1280 1",
    "yolov4-csp 320 8",
    "yolov4-p5 640 1",
    "yolov4-tiny 320 16",
    "yolov4 320 8",
    "yolov8n 320 16",
    "yolov8l 640 1",
    "yolo11n 1280 1",
    "yolo11m 640 2",
    "yolov5m 416 5",
    "yolo11x 352 3",
    *(f"{name} 640 4" for name in NEWER_MODELS),
]
INFERENCE = ["yolov5n 640 1", "yolov5s 320 8", "yolov7-tiny 640 1", "yolov7 640 1", "yolov4-csp 416 1", "yolo11s 640 2"]
INFERENCE += [f"{name} 640 1" for name in NEWER_MODELS]
RANKS = ["yolov7-tiny 320 16"]
# As in the peer. For some models, the default is AdamW.
STEP = ["bench", "--optimizer=SGD"]
# A usual batch, the smallest, and ten times its pixels.
GROWTH = ["yolov5n 640 8", "yolov5n 640 1", "yolov5n 640 80", "yolov5n 2048 8"]
MODES = ["default", "channels-last", "compiled"]
SECTIONS = ["steps", "ranks", "growth", "inference", "commands", "python", "tasks", "tiles"]


class Benchmark:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options = options
        self.folder = folder
        self.device = [f"--device={options.device}", f"--threads={options.threads}"]

    def yoke(self, *words: object) -> Command:
        return [str(self.options.yoke.resolve()), *map(str, words), "--json"]

    def contest(self, title: str, ours: Command, peers: dict[str, Command]) -> float:
        return contest(title, ours, peers, self.options.rounds, self.folder)

    def step_flags(self, row: str) -> tuple[str, Command]:
        name, side, batch = row.rsplit(maxsplit=2)
        built_in = MODELS / f"{name}{'.cfg' if (MODELS / f'{name}.cfg').exists() else '.yaml'}"
        cfg = BLOCKS if name == BLOCKS.stem else Path(name).resolve() if Path(name).exists() else built_in
        return f"{cfg.stem}, {side}, {batch}", [f"--cfg={cfg}", f"--img={side}", f"--batch-size={batch}"]

    def pytorch(self, flags: Command, launcher: Command | None = None) -> dict[str, Command]:
        start = [sys.executable, *(launcher or []), str(HERE / "run.py")]
        return {mode: [*start, f"--mode={mode}", *flags] for mode in self.options.modes}

    def beside_pytorch(self, title: str, ours: Command, flags: Command) -> list[float]:
        """The speed-up, if there is a peer."""
        if f"--cfg={BLOCKS}" not in flags:
            return [self.contest(title, ours, self.pytorch(flags))]
        time_alone(title, ours, self.options.rounds, self.folder)
        return []

    def steps(self) -> None:
        print(HEADER.format("Training step: model, size, batch"))
        ratios = []
        for row in self.options.rows or STEPS:
            title, flags = self.step_flags(row)
            flags += [*self.device, f"--steps={self.options.steps}"]
            ratios += self.beside_pytorch(title, self.yoke(*STEP, "--profile", *flags), flags)
        print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f}×\n" if ratios else "")

    def ranks(self) -> None:
        print(HEADER.format("A step on 2 ranks"))
        devices = "cpu" if self.options.device == "cpu" else "0,1"
        launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
        for row in self.options.rows or RANKS:
            title, flags = self.step_flags(row)
            flags += [
                f"--device={devices}",
                f"--threads={max(1, self.options.threads // 2)}",
                f"--steps={self.options.steps}",
            ]
            self.contest(title, self.yoke(*STEP, "--nproc-per-node=2", *flags), self.pytorch(flags, launcher))
        print()

    def growth(self) -> None:
        """yoke's time for a pixel in each row, over that in the first row of the same round."""
        print("| Model, size, batch | For 640×640 pixels | Of the first row (range) |\n|---|---|---|")
        times: dict[str, list[float]] = {}
        for row in self.options.rounds * (self.options.rows or GROWTH):
            title, flags = self.step_flags(row)
            side, batch = map(int, row.split()[-2:])
            step = run(self.yoke(*STEP, *flags, *self.device, f"--steps={self.options.steps}"), self.folder)
            times.setdefault(title, []).append(step.seconds / batch / (side / 640) ** 2)
        for title, own in times.items():
            ratios = [mine / first for mine, first in zip(own, next(iter(times.values())), strict=True)]
            print(f"| {title} | {duration(statistics.median(own))} | {spread(ratios)} |")
        print()

    def inference(self) -> None:
        print(HEADER.format("Inference: model, size, batch"))
        # Only weights can be exported, and only training makes them.
        run(self.yoke("shapes", "--output=few", "--train-images=2", "--val-images=1"), self.folder)
        (self.folder / "few/data.yaml").write_text("train: images/train\nval: images/val\nnc: 80\n")
        briefly = ["--data=few/data.yaml", "--img=128", "--batch-size=2", "--epochs=1", "--noplots", "--noautoanchor"]
        ratios = []
        for row in self.options.rows or INFERENCE:
            title, flags = self.step_flags(row)
            trained = run(self.yoke("train", flags[0], *briefly, *self.device), self.folder).report["save_dir"]
            run(
                self.yoke("export", f"--weights={trained}/weights/last.safetensors", "--output=model.onnx", *flags[1:]),
                self.folder,
            )
            flags += [*self.device, f"--steps={5 * self.options.steps}", "--inference"]
            ours = self.yoke("bench", "--profile", *flags)
            ratios += self.beside_pytorch(title, ours, flags)
            if self.options.device == "cpu":
                self.contest(
                    "", ours, {"ONNX Runtime": [sys.executable, str(HERE / "run.py"), "--onnx=model.onnx", *flags]}
                )
        print(f"\nGeometric mean beside PyTorch: {statistics.geometric_mean(ratios):.2f}×\n" if ratios else "")

    def make_datasets(self) -> None:
        run(self.yoke("shapes", "--output=shapes", "--train-images=96", "--val-images=32", "--img=320"), self.folder)
        shutil.copytree(self.folder / "shapes", self.folder / "crowded")
        draw = random.Random(0).uniform
        for path in sorted((self.folder / "crowded/labels").rglob("*.txt")):
            boxes = (
                f"{i % 3} {draw(0.1, 0.9)} {draw(0.1, 0.9)} {draw(0.03, 0.1)} {draw(0.03, 0.1)}\n" for i in range(200)
            )
            path.write_text("".join(boxes))

    def commands(self) -> None:
        print(HEADER.format("Whole process, yolov8n"))
        self.make_datasets()

        def compare(title: str, ours: str, job: str, **settings: object) -> None:
            words = [f"{key}={value!r}" for key, value in {"threads": self.options.threads, **settings}.items()]
            device = self.device if "device" in settings else []
            self.contest(
                title,
                self.yoke(*ours.split(), *device),
                {"Ultralytics": [sys.executable, str(HERE / "commands.py"), job, *words]},
            )

        here = {"device": self.options.device, "project": str(self.folder / "peer"), "exist_ok": True}
        train = "train --cfg yolov8n --img 320 --batch-size 16 --epochs 2 --close-mosaic 0 --exist-ok"
        theirs = {
            "model": "yolov8n.yaml",
            "imgsz": 320,
            "batch": 16,
            "epochs": 2,
            "close_mosaic": 0,
            "amp": self.options.device != "cpu",
            **here,
        }
        data = "shapes/data.yaml"
        compare(
            "`train`, 200 boxes an image",
            f"{train} --name crowded --data crowded/data.yaml",
            "train",
            data="crowded/data.yaml",
            **theirs,
        )
        compare(
            "`train --multi-scale`",
            f"{train} --name varied --data {data} --multi-scale",
            "train",
            data=data,
            multi_scale=0.5,
            **theirs,
        )
        compare("`train`", f"{train} --name plain --data {data}", "train", data=data, **theirs)
        weights, model = "--weights runs/train/plain/weights/last.safetensors", "peer/train/weights/last.pt"
        compare("`val`", f"val {weights} --data {data}", "val", model=model, data=data, imgsz=320, **here)
        first = min((self.folder / "shapes/images/val").iterdir()).relative_to(self.folder)
        for title, source in (
            ("`detect`, 96 images", "shapes/images/train"),
            ("`detect`, one image: start-up", str(first)),
        ):
            compare(
                title,
                f"detect {weights} --source {source} --img 640",
                "predict",
                model=model,
                source=source,
                imgsz=640,
                save=True,
                **here,
            )
        compare(
            "`export` to ONNX",
            f"export {weights} --output m.onnx",
            "export",
            model=model,
            format="onnx",
            simplify=False,
        )
        compare(
            "Load and save a checkpoint",
            f"export {weights} --output m.safetensors",
            "save",
            model=model,
            filename="m.pt",
        )
        loader = f"check --cfg yolov8n --data {data} --img 640 --samples 500 --workers 1 --cache ram"
        compare("The loader, an image on one core", loader, "loader", data=data, imgsz=640, samples=500, cache="ram")
        print()

    def python(self) -> None:
        compare_python(self.options, self.folder)

    def tasks(self) -> None:
        compare_tasks(self.options, self.folder)

    def tiles(self) -> None:
        compare_tiles(self.options, self.folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--rows", nargs="+", metavar="'MODEL SIZE BATCH'", help="in place of the built-in ones")
    parser.add_argument("--device", default="cpu", help="cpu, or a GPU's number")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--steps", type=int, default=3, help="timed steps in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES, help="PyTorch's; compiling is slow")
    parser.add_argument("--yoke", type=Path, default=HERE.parent.parent / "build/yoke")
    parser.add_argument("--tasks", nargs="+", choices=CASES, default=list(CASES), help="for the section `tasks`")
    parser.add_argument(
        "--repeats", nargs=2, type=int, default=[10000, 20], help="predictions and trainings, in `python`"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the tasks' trainings")
    shared = os.environ.get("YOKE_SHARED", HERE.parents[2] / "shared")
    parser.add_argument("--shared", type=Path, default=shared, help="the folder of the tasks' data and weights")
    parser.add_argument("--keep", type=Path, help="a new folder to work in, which is not removed afterwards")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.keep:
            options.keep.mkdir()
            folder = str(options.keep.resolve())
        os.environ["XDG_CACHE_HOME"] = os.environ["YOLO_CONFIG_DIR"] = folder
        for section in options.sections:
            getattr(Benchmark(options, Path(folder)), section)()


if __name__ == "__main__":
    main()
