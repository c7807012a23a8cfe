"""Trains on images whose objects show only in a fifth, 16-bit channel, and checks yoke against other packages.

    python tools/peer/channels.py build/yoke /tmp/channels --weights yolov5n.pt

It needs the packages tifffile, imagecodecs, opencv-python, onnxruntime and ultralytics.
"""

import argparse
import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime
import tifffile
from numpy.typing import NDArray

SIDE = 128
OFFSET, SIGNAL, NOISE = 40000, 300, 30
Stack = NDArray[Any]


def draw(random: np.random.Generator) -> tuple[Stack, str]:
    """An image and its labels. The first four channels have shapes too, which are no objects."""

    def shapes() -> tuple[Stack, str]:
        mask, labels = np.zeros((SIDE, SIDE), np.uint8), ""
        for cell in random.choice(9, random.integers(1, 5), replace=False):
            kind, radius = int(random.integers(3)), int(random.integers(8, 18))
            x, y = (int(42 * place + 22 + random.integers(radius - 20, 21 - radius)) for place in divmod(cell, 3))
            corners = [(x - radius, y + radius), (x + radius, y + radius), (x + radius, y - radius)]
            if kind == 0:
                cv2.circle(mask, (x, y), radius, (1,), -1)
            else:
                outline = [*corners, (x - radius, y - radius)] if kind == 1 else [*corners[:2], (x, y - radius)]
                cv2.fillPoly(mask, [np.array(outline)], (1,))
            size = (2 * radius + 1) / SIDE
            labels += f"{kind} {(x + 0.5) / SIDE} {(y + 0.5) / SIDE} {size} {size}\n"
        return mask, labels

    planes = [random.integers(0, 100, (SIDE, SIDE)) + 150 * shapes()[0].astype(int) for _ in range(4)]
    mask, labels = shapes()
    planes.append(OFFSET + SIGNAL * mask.astype(int) + random.normal(0, NOISE, mask.shape))
    return np.dstack(planes).astype(np.uint16), labels


def write_dataset(root: Path) -> None:
    random = np.random.default_rng(0)
    for split, count in (("train", 256), ("val", 64)):
        for kind in ("images", "labels"):
            (root / kind / split).mkdir(parents=True, exist_ok=True)
        for index in range(count):
            image, labels = draw(random)
            cv2.imwritemulti(str(root / f"images/{split}/{index}.tif"), list(cv2.split(image)))
            (root / f"labels/{split}/{index}.txt").write_text(labels)
    names = "names: [circle, square, triangle]"
    (root / "data.yaml").write_text(f"train: images/train\nval: images/val\nchannels: 5\n{names}\n")


def write_forms(image: Stack, folder: Path) -> None:
    """The same image, as each package saves it."""
    first = image.transpose(2, 0, 1).copy()
    samples: dict[str, Any] = {"photometric": "minisblack", "planarconfig": "contig"}
    planar: dict[str, Any] = {"photometric": "minisblack", "planarconfig": "separate"}

    def with_thumbnail(path: Path) -> None:
        with tifffile.TiffWriter(path) as file:
            file.write(image[..., :3].astype("u1"), photometric="rgb")
            file.write(image[::4, ::4, 0], subfiletype=1)
            file.write(image[..., 3].astype("u1"))
            file.write(image[..., 4])

    writers: dict[str, Callable[[Path], object]] = {
        "opencv-float.tif": lambda path: cv2.imwritemulti(str(path), list(first.astype("f4"))),
        "opencv-pages.tif": lambda path: cv2.imwritemulti(str(path), list(first)),
        "default-hwc.tif": lambda path: tifffile.imwrite(path, image),
        "default-chw.tif": lambda path: tifffile.imwrite(path, first),
        "imagej.tif": lambda path: tifffile.imwrite(path, first, imagej=True),
        "ome.ome.tif": lambda path: tifffile.imwrite(path, first, metadata={"axes": "CYX"}),
        "mixed-depths.tif": with_thumbnail,
        "tiles.tif": lambda path: tifffile.imwrite(path, image, tile=(48, 80), compression="zstd", **samples),
        "planar-tiles.tif": lambda path: tifffile.imwrite(path, first, tile=(48, 80), bigtiff=True, **planar),
        "fortran-hwc.npy": lambda path: np.save(path, np.asfortranarray(image)),
        "fortran-chw.npy": lambda path: np.save(path, np.asfortranarray(first)),
        "batch.npy": lambda path: np.save(path, first[None]),
    }
    folder.mkdir(exist_ok=True)
    for name, write in writers.items():
        write(folder / name)
    for kind in ("u2", "u4", "i4", "i8", "f4", "f8"):
        for name, order in (("little", "<"), ("big", ">")):
            stem = f"{folder}/{kind}-{name}"
            np.save(f"{stem}-hwc.npy", image.astype(order + kind))
            np.save(f"{stem}-chw.npy", first.astype(order + kind))
            packed: dict[str, Any] = {"byteorder": order, "compression": "zlib", "rowsperstrip": 50}
            tifffile.imwrite(f"{stem}-samples.tif", image.astype(kind), predictor=kind != "i8", **packed, **samples)
            tifffile.imwrite(f"{stem}-planar.tif", first.astype(kind), **packed, **planar)


def yoke(*words: object) -> Any:
    command = [arguments.yoke, *map(str, words), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def detect(weights: Path, source: Path) -> dict[str, Stack]:
    """For each file, rows of corners and confidence."""
    images = yoke("detect", "--weights", weights, "--source", source, "--iou-thres", 0.45, "--nosave")["images"]
    return {one["path"]: np.array([[*box["xyxy"], box["confidence"]] for box in one["boxes"]]) for one in images}


def compare_exports(weights: Path, image: Stack, expected: Stack) -> None:
    import torch
    from ultralytics import YOLO

    exported = yoke("export", "--weights", weights, "--nms", "--iou-thres", 0.45, "--output", folder / "five.onnx")
    session = onnxruntime.InferenceSession(exported["output"])
    low, high = np.array(json.loads(session.get_modelmeta().custom_metadata_map["channel_ranges"])).T
    batch = np.nan_to_num((image - low) / (high - low)).clip(0, 1).transpose(2, 0, 1)[None].astype("f4")
    rows = session.run(None, {"images": batch})[0][0]
    print(f"ONNX Runtime: boxes differ by {abs(rows[rows[:, 4] > 0, :5] - expected).max():.1e}")
    model = YOLO(yoke("export", "--weights", weights, "--output", folder / "five.pt")["output"])
    boxes = model(torch.from_numpy(batch), iou=0.45, verbose=False)[0].boxes.data.numpy()
    print(f"Ultralytics: boxes differ by {abs(boxes[:, :5] - expected).max():.1e}")


def main() -> None:
    write_dataset(folder / "five")
    starts = {
        "rgb": ["--weights", arguments.weights],
        "yolo11n": ["--cfg", "yolo11n"],
        "yolov5n": ["--cfg", "yolov5n"],
        "yolov5n-gain": ["--cfg", "yolov5n", "--cls", "4"],
    }
    common = ["--data", folder / "five", "--img-size", SIDE, "--batch-size", 16, "--nbs", 16, "--project", folder]
    for name in arguments.runs:
        scores = yoke("train", *starts[name], *common, "--epochs", arguments.epochs, "--name", name, "--exist-ok")
        print(f"{name}: mAP50 {scores['map50']:.3f}, mAP50-95 {scores['map']:.3f}")

    weights = folder / "yolo11n/weights/best.safetensors"
    image = draw(np.random.default_rng(1))[0]
    write_forms(image, folder / "forms")
    found = detect(weights, folder / "forms")
    expected = found[f"{folder}/forms/u2-little-hwc.npy"]
    files = sorted(map(str, (folder / "forms").iterdir()))
    others = [path for path in files if not np.array_equal(found.get(path, []), expected)]
    print(f"{len(files) - len(others)} of {len(files)} files give the same {len(expected)} boxes.", *others)

    holed = image.astype("f4")
    holed[:6] = np.nan
    np.save(folder / "holed.npy", holed)
    compare_exports(weights, holed, *detect(weights, folder / "holed.npy").values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("yoke")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--weights", default="yolov5n.pt", help="RGB weights to start from")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--runs", nargs="*", default=["rgb", "yolo11n", "yolov5n", "yolov5n-gain"])
    arguments = parser.parse_args()
    folder = arguments.folder
    main()
