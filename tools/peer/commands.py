"""Does with the ultralytics package what a yoke command does. Usage: commands.py JOB [KEY=VALUE...]"""

import ast
import json
import os
import sys
import time
from typing import Any

os.environ["YOLO_OFFLINE"] = "true"
os.environ["YOLO_AUTOINSTALL"] = "false"

import torch
import ultralytics.data.utils
from ultralytics import YOLO
from ultralytics.cfg import get_cfg
from ultralytics.data import build_yolo_dataset


def time_loader(settings: dict[str, Any]) -> None:
    count = settings.pop("samples")
    data = ultralytics.data.utils.check_det_dataset(settings.pop("data"))
    dataset = build_yolo_dataset(get_cfg(overrides=settings), data["train"], 16, data)
    start = time.perf_counter()
    for index in range(count):
        dataset[index % len(dataset)]
    print(json.dumps({"samples": {"images_per_second": count / (time.perf_counter() - start)}}))


def main(job: str, *words: str) -> None:
    settings = {key: ast.literal_eval(value) for key, value in (word.split("=", 1) for word in words)}
    # Ultralytics leaves a core idle on a CPU, and fetches a font.
    threads = settings.pop("threads")
    torch.set_num_threads(threads)
    ultralytics.utils.torch_utils.NUM_THREADS = threads
    ultralytics.data.utils.check_font = lambda *_: None
    if job == "loader":
        return time_loader(settings)
    start = time.perf_counter()
    model = YOLO(settings.pop("model"))
    # The loop over the images comes after loading the model, scanning the data and warming up.
    loop: list[float] = []
    for event in ("on_val_start", "on_val_end"):
        model.add_callback(event, lambda _: loop.append(time.perf_counter()))
    report: dict[str, Any] = {}
    if job == "predict":
        # The first image also pays for imports and warming up, so the clock starts after it.
        ends = [time.perf_counter() for _ in model.predict(stream=True, **settings)]
        report["images"] = len(ends)
        report["seconds_per_image"] = (ends[-1] - ends[0]) / max(len(ends) - 1, 1)
    elif job == "val":
        report["metrics"] = {key: float(value) for key, value in model.val(**settings).results_dict.items()}
    else:
        getattr(model, job)(**settings)
    report["job_seconds"] = time.perf_counter() - start
    if loop:
        report["loop_seconds"] = loop[-1] - loop[-2]
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
