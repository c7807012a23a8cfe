"""Measures `yoke audit`: plants errors in a copy of a split's labels, and counts them among the top suspects.

    python3 tools/plant_label_errors.py build/yoke yolov5n.pt coco128/data.yaml images/train2017 --least-side 96

A tenth of the images get one error each, with the four kinds in turn. The split must have JPEG images, and
YOLO text labels of boxes. Flags that this script does not know go to the audit.
"""

import argparse
import json
import random
import re
import shutil
import struct
import subprocess
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

KINDS = ["missing", "spurious", "wrong_class", "loose"]
Box = Sequence[float]


@dataclass
class Image:
    path: Path
    size: tuple[int, int]
    # Each a class, and the corners in pixels.
    labels: list[tuple[int, Box]]


@dataclass
class Error:
    kind: str
    image: Image
    # Where the label was, and where it is.
    boxes: list[Box]


def jpeg_size(path: Path) -> tuple[int, int]:
    data, at = path.read_bytes(), 2
    while data[at + 1] not in (0xC0, 0xC1, 0xC2):
        at += 2 + struct.unpack_from(">H", data, at + 2)[0]
    height, width = struct.unpack_from(">HH", data, at + 5)
    return width, height


def read_image(path: Path) -> Image:
    width, height = jpeg_size(path)
    file = Path("/labels/".join(str(path).rsplit("/images/", 1))).with_suffix(".txt")
    rows = [list(map(float, line.split())) for line in file.read_text().splitlines()] if file.exists() else []
    labels: list[tuple[int, Box]] = [
        (int(kind), [(x - w / 2) * width, (y - h / 2) * height, (x + w / 2) * width, (y + h / 2) * height])
        for kind, x, y, w, h in filter(None, rows)
    ]
    return Image(path, (width, height), [label for label in labels if area(label[1]) > 1])


def label_text(image: Image) -> str:
    width, height = image.size
    return "".join(
        f"{kind} {(x1 + x2) / 2 / width} {(y1 + y2) / 2 / height} {(x2 - x1) / width} {(y2 - y1) / height}\n"
        for kind, (x1, y1, x2, y2) in image.labels
    )


def area(box: Box) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def iou(a: Box, b: Box) -> float:
    shared = area([*map(max, a[:2], b[:2]), *map(min, a[2:], b[2:])])
    return shared / (area(a) + area(b) - shared)


def loosened(box: Box, image: Image, chance: random.Random) -> Box | None:
    """Shifted, scaled or with each side moved, to an IoU from 0.3 to 0.6."""
    for _ in range(200):
        moves = [chance.uniform(-0.5, 0.5) for _ in range(4)]
        growth = (2 ** chance.uniform(-1, 1) - 1) / 2
        moves = chance.choice([moves, moves[:2] * 2, [-growth, -growth, growth, growth]])
        sides = [box[2] - box[0], box[3] - box[1]]
        moved = [min(max(box[i] + moves[i] * sides[i % 2], 0), image.size[i % 2]) for i in range(4)]
        if 0.3 < iou(moved, box) < 0.6:
            return moved
    return None


def placed_apart(box: Box, image: Image, chance: random.Random) -> Box | None:
    """A box of the same size, with an IoU under 0.2 with every label."""
    width, height = box[2] - box[0], box[3] - box[1]
    for _ in range(200):
        x, y = chance.uniform(0, image.size[0] - width), chance.uniform(0, image.size[1] - height)
        placed = [x, y, x + width, y + height]
        if all(iou(placed, other) < 0.2 for _, other in image.labels):
            return placed
    return None


def with_error(image: Image, index: int, kind: str, classes: int, chance: random.Random) -> Error | None:
    labels = list(image.labels)
    class_id, box = labels[index]
    other_class = (class_id + chance.randrange(1, classes)) % classes if classes > 1 else class_id
    if kind == "missing":
        del labels[index]
        boxes = [box]
    elif kind == "wrong_class" and other_class != class_id:
        labels[index] = (other_class, box)
        boxes = [box]
    elif kind == "spurious" and (placed := placed_apart(box, image, chance)):
        labels.append((chance.choice([class_id, other_class]), placed))
        boxes = [placed]
    elif kind == "loose" and (moved := loosened(box, image, chance)):
        labels[index] = (class_id, moved)
        boxes = [box, moved]
    else:
        return None
    return Error(kind, replace(image, labels=labels), boxes)


def plant(images: list[Image], classes: int, seed: int, least_side: float, largest: bool) -> dict[str, Error]:
    """By the name of the image's file."""
    chance = random.Random(seed)
    kinds = [kind for kind in KINDS if classes > 1 or kind != "wrong_class"]
    errors: dict[str, Error] = {}
    for image in chance.sample(images, len(images)):
        areas = {index: area(box) for index, (_, box) in enumerate(image.labels) if area(box) >= least_side**2}
        if not areas or len(errors) == round(len(images) / 10):
            continue
        index = max(areas, key=areas.__getitem__) if largest else chance.choice(list(areas))
        if error := with_error(image, index, kinds[(seed + len(errors)) % len(kinds)], classes, chance):
            errors[image.path.name] = error
    return errors


def found_among(suspects: list[tuple[str, Box]], errors: dict[str, Error]) -> list[Error]:
    """The errors that one of the first so many suspects is on: in the same image, and with an IoU over 0.5."""
    return [
        error
        for name, error in errors.items()
        if any(name == own and iou(box, at) > 0.5 for own, box in suspects[: len(errors)] for at in error.boxes)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("yoke")
    parser.add_argument("weights")
    parser.add_argument("data", type=Path, help="a data.yaml whose names are on one line")
    parser.add_argument("images", help="the split's folder, relative to the data.yaml")
    parser.add_argument("--seeds", type=int, nargs=2, default=[1000, 1020], help="the first, and one past the last")
    parser.add_argument("--least-side", type=float, default=0, help="plant only in objects of this side squared")
    parser.add_argument("--largest", action="store_true", help="plant in each image's largest object")
    options, flags = parser.parse_known_args()

    (names,) = re.findall(r"^names: .*", options.data.read_text(), re.MULTILINE)
    images = [read_image(path) for path in sorted((options.data.parent / options.images).resolve().glob("*.jpg"))]
    planted: Counter[str] = Counter()
    found: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(images[0].path.parent, folder / "images/val")
        (folder / "labels/val").mkdir(parents=True)
        (folder / "data.yaml").write_text(f"train: images/val\nval: images/val\n{names}\n")
        command = [options.yoke, "audit", "--weights", options.weights, "--data", str(folder / "data.yaml")]
        for seed in range(*options.seeds):
            errors = plant(images, names.count(",") + 1, seed, options.least_side, options.largest)
            for image in images:
                text = label_text(errors[image.path.name].image if image.path.name in errors else image)
                (folder / "labels/val" / f"{image.path.stem}.txt").write_text(text)
            done = subprocess.run([*command, "--project", "", "--json", *flags], capture_output=True, check=False)
            if done.returncode != 0:
                raise SystemExit(done.stderr.decode())
            suspects = [(Path(one["path"]).name, one["xyxy"]) for one in json.loads(done.stdout)["suspects"]]
            hits = found_among(suspects, errors)
            print(f"seed {seed}: {len(hits)} of the first {len(errors)} suspects were planted", flush=True)
            planted.update(error.kind for error in errors.values())
            found.update(error.kind for error in hits)
    by_kind = ", ".join(f"{kind} {found[kind] / planted[kind]:.0%}" for kind in KINDS if planted[kind])
    print(f"In all {found.total()} of {planted.total()}, or {found.total() / planted.total():.1%}: {by_kind}")


if __name__ == "__main__":
    main()
