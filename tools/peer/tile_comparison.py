"""The section `tiles` of benchmark.py: `detect --tile` on huge images, and beside SAHI. It also runs as a script."""

import argparse
import importlib
import json
import resource
import sys
import time
from pathlib import Path

from contest import HEADER, contest, duration, run

TILE = 640
SAHI_SIDE = 6000


def make_image(photos: Path, side: int, file: Path) -> None:
    """Fills a square with photos at their own resolution. A TIFF file is not compressed."""
    image = importlib.import_module("PIL.Image")
    pictures = [image.open(path).convert("RGB") for path in sorted(photos.glob("*.jpg"))]
    sheet = image.new("RGB", (side, side))
    count = 0
    for top in range(0, side, 427):
        left = 0
        while left < side:
            picture = pictures[count % len(pictures)]
            sheet.paste(picture, (left, top))
            left, count = left + picture.width, count + 1
    sheet.save(file, **({"quality": 95} if file.suffix == ".jpg" else {}))


def compare_tiles(options: argparse.Namespace, folder: Path) -> None:
    # Both programs load these weights, and they find people in the photos.
    weights = str(options.shared.resolve() / "weights/yolo11n-pose.pt")
    photos = str(options.shared.resolve() / "data/coco128/images/train2017")
    detect = [str(options.yoke.resolve()), "detect", f"--weights={weights}", f"--tile={TILE}", "--json"]
    detect += [f"--device={options.device}", f"--threads={options.threads}"]

    def make(side: int, name: str) -> None:
        # A child's peak memory starts from its parent's, so this process must stay small.
        run([sys.executable, __file__, "make", photos, str(side), name], folder)

    print(
        "| `detect --tile 640`, with its picture | Time | For a megapixel | Peak memory | Objects |\n"
        + "|---" * 5
        + "|"
    )
    for side, name in ((10000, "huge.jpg"), (20000, "huge.jpg"), (20000, "huge.tif")):
        make(side, name)
        result = run([*detect, f"--source={name}", "--output=found"], folder)
        for file in (folder / name, folder / "found" / name):
            file.unlink()
        cells = [
            f"{side:,}×{side:,} {'JPEG' if name.endswith('jpg') else 'TIFF'}",
            duration(result.seconds),
            duration(result.seconds / side**2 * 1e6),
            f"{result.peak_bytes / 1e9:.2f} GB",
            f"{len(result.report['images'][0]['boxes']):,}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)

    print("\n" + HEADER.format("Without a picture, and without SAHI's start-up"))
    make(SAHI_SIDE, "large.jpg")
    theirs = [sys.executable, __file__, "sahi", weights, "large.jpg", options.device, str(options.threads)]
    ours = [*detect, "--source=large.jpg", "--nosave"]
    contest(f"{SAHI_SIDE:,}×{SAHI_SIDE:,} JPEG", ours, {"SAHI": theirs}, options.rounds, folder)
    print()


def time_sahi(weights: str, source: str, device: str, threads: str) -> None:
    sahi, predict = (importlib.import_module(name) for name in ("sahi", "sahi.predict"))
    model = sahi.AutoDetectionModel.from_pretrained(
        "ultralytics",
        model_path=weights,
        confidence_threshold=0.25,
        device=device if device == "cpu" else f"cuda:{device}",
    )
    predict.get_prediction(importlib.import_module("numpy").zeros((TILE, TILE, 3), "uint8"), model)
    # Ultralytics sets its own number of threads at the first prediction.
    importlib.import_module("torch").set_num_threads(int(threads))
    start = time.perf_counter()
    found = predict.get_sliced_prediction(source, model, slice_height=TILE, slice_width=TILE, verbose=0)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(json.dumps({"seconds_per_step": seconds, "peak_bytes": peak, "objects": len(found.object_prediction_list)}))


if __name__ == "__main__":
    if sys.argv[1] == "make":
        make_image(Path(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]))
    else:
        time_sahi(*sys.argv[2:])
