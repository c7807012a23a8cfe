"""The section `python` of benchmark.py: the package's start-up, the cost of a call, and its memory over time."""

import argparse
import importlib
import os
import sys
from pathlib import Path

from contest import HEADER, Command, contest, run

JOBS = Path(__file__).resolve().parent / "python_jobs.py"
WEIGHTS = "weights.pt"


def prepare(yoke: Path, folder: Path) -> None:
    """Makes a photo of 640×480, and weights that both packages load."""
    run([str(yoke), "shapes", "--output=few", "--train-images=2", "--val-images=1", "--img=640"], folder)
    (folder / "few/data.yaml").write_text("train: images/train\nval: images/val\nnc: 80\n")
    briefly = ["--data=few/data.yaml", "--img=64", "640", "--batch-size=2", "--epochs=1", "--noplots", "--device=cpu"]
    trained = run([str(yoke), "train", "--cfg=yolo11n", *briefly, "--json"], folder).report["save_dir"]
    run([str(yoke), "export", f"--weights={trained}/weights/last.safetensors", f"--output={WEIGHTS}"], folder)
    with importlib.import_module("PIL.Image").open(folder / "few/images/val/00000.png") as image:
        photo = image.crop((0, 0, 640, 480))
    photo.save(folder / "photo.jpg", quality=95)
    (folder / "photo.bgr").write_bytes(photo.tobytes("raw", "BGR"))


def compare_python(options: argparse.Namespace, folder: Path) -> None:
    build = options.yoke.resolve().parent
    os.environ["PYTHONPATH"] = str(build / "api/python")
    folder /= "python"
    folder.mkdir()
    prepare(options.yoke.resolve(), folder)
    device = [options.device, str(options.threads)]

    def job(package: str, name: str, *counts: int) -> Command:
        return [sys.executable, str(JOBS), package, name, WEIGHTS, *device, *map(str, counts)]

    print(HEADER.format("From Python: yolo11n, 640×480"))
    # This compiles the package's bytecode, as installing it would.
    run(job("yoke", "first"), folder)
    title = "Start Python, import, load, and predict one JPEG"
    contest(title, job("yoke", "first"), {"Ultralytics": job("ultralytics", "first")}, options.rounds, folder)
    for batch, calls in ((1, 20 * options.steps), (16, 2 * options.steps)):
        ours = job("yoke", "calls", batch, calls)
        theirs = job("ultralytics", "calls", batch, max(calls // 2, 1))
        library = [str(build / "predict_timer"), WEIGHTS, "photo.bgr", *device, str(batch), str(calls)]
        contest(f"A call on arrays, batch {batch}", ours, {"Ultralytics": theirs}, options.rounds, folder)
        contest("", ours, {"yoke's C++ library": library}, options.rounds, folder)

    predictions, trainings = options.repeats
    marks = run(job("yoke", "memory", predictions, trainings), folder).report
    print("\n| In one process, at 64 pixels | Resident after a tenth | After half | After all |\n|---|---|---|---|")
    for title, own in (
        (f"{predictions:,} predictions", marks["predictions"]),
        (f"{trainings} trainings", marks["trainings"]),
    ):
        cells = (f"{own[max(len(own) * tenths // 10 - 1, 0)]:.1f} MB" for tenths in (1, 5, 10))
        print(f"| {title} | {' | '.join(cells)} |")
    print()
