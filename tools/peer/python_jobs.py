"""One job of python_comparison.py, done alike with yoke or Ultralytics.

Usage: python_jobs.py PACKAGE JOB WEIGHTS DEVICE THREADS [BATCH CALLS | PREDICTIONS TRAININGS]

It imports little, since a job's time may be that of its whole process.
"""

import importlib
import sys
import time

package, job, weights, device, threads, *counts = sys.argv[1:]
model = importlib.import_module(package).YOLO(weights)
settings: dict[str, object] = {"device": device, "verbose": False}
if package == "yoke":
    settings["threads"] = int(threads)
WARM_UP_CALLS = 3


def resident_megabytes() -> float:
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmRSS")) * 1024 / 1e6


def time_calls(batch: int, calls: int) -> None:
    import numpy

    images = [numpy.fromfile("photo.bgr", numpy.uint8).reshape(480, 640, 3)] * batch
    seconds = []
    for _ in range(WARM_UP_CALLS + calls):
        start = time.perf_counter()
        for result in model(images, **settings):
            result.boxes.xyxy.cpu().numpy()
        seconds.append(time.perf_counter() - start)
        # Ultralytics chooses its own number of threads when it loads the model.
        if package != "yoke":
            sys.modules["torch"].set_num_threads(int(threads))
    print(f'{{"seconds_per_call": {sorted(seconds[WARM_UP_CALLS:])[calls // 2]}}}')


def watch_memory(predictions: int, trainings: int) -> None:
    """Prints the resident memory after each tenth of the predictions, and after each training."""
    marks: tuple[list[float], list[float]] = [], []
    sources = ["photo.jpg", model("photo.jpg", **settings)[0].orig_img]
    for _ in range(10):
        for call in range(predictions // 10):
            model(sources[call % 2], imgsz=64, **settings)
        marks[0].append(resident_megabytes())
    for _ in range(trainings):
        model.train(data="few/data.yaml", imgsz=64, batch=2, epochs=1, **settings)
        marks[1].append(resident_megabytes())
    print(f'{{"predictions": {marks[0]}, "trainings": {marks[1]}}}')


if job == "first":
    print(len(model("photo.jpg", **settings)[0].boxes.xyxy))
elif job == "calls":
    time_calls(*map(int, counts))
else:
    watch_memory(*map(int, counts))
