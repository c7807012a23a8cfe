"""A segmentation model trains, is scored and predicts, as a user runs it."""

import csv
import json
import signal
import unittest

from test_commands import DEVICE, ON_GPU, CommandTest

MODEL = """\
nc: 3
dialect: ultralytics
backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, Conv, [32, 3, 1]]
head:
  - [[3], 1, Segment, [nc, 8, 16]]
"""
SIDE = 48
DATA = f"--data masks/data.yaml {DEVICE}"
TRAIN = f"train --cfg seg.yaml {DATA} --img {SIDE} --batch-size 4 --noplots"


def pixels_of_polygon(points):
    """Those whose centres are inside, by the even-odd rule."""
    edges = list(zip(points, [*points[1:], points[0]], strict=True))
    inside = set()
    for y in range(SIDE):
        crossing = [(a, b) for a, b in edges if (a[1] > y + 0.5) != (b[1] > y + 0.5)]
        places = [a[0] + (b[0] - a[0]) * (y + 0.5 - a[1]) / (b[1] - a[1]) for a, b in crossing]
        inside |= {(x, y) for x in range(SIDE) if sum(place < x + 0.5 for place in places) % 2}
    return inside


def pixels_of_line(line):
    numbers = [SIDE * float(word) for word in line.split()[1:]]
    return pixels_of_polygon(list(zip(numbers[::2], numbers[1::2], strict=True)))


def pixels_of_counts(text):
    lengths, digits = [], []
    for letter in text:
        digits.append(ord(letter) - 48)
        if digits[-1] < 32:
            number = sum(digit % 32 * 32**i for i, digit in enumerate(digits)) - (digits[-1] > 15) * 32 ** len(digits)
            lengths.append(number + (lengths[-2] if len(lengths) > 2 else 0))
            digits = []
    cells = [i % 2 for i, length in enumerate(lengths) for _ in range(length)]
    assert len(cells) == SIDE * SIDE
    return {divmod(i, SIDE) for i, cell in enumerate(cells) if cell}


def iou(a, b):
    return len(a & b) / len(a | b)


class Segmentation(CommandTest):
    def make_data(self, images):
        (self.folder / "seg.yaml").write_text(MODEL)
        self.result(f"shapes --task segment --output masks --train-images {images} --val-images 6 --img {SIDE}")

    def rows(self, run):
        return list(csv.DictReader((self.folder / "runs/train" / run / "results.csv").read_text().splitlines()))

    def labelled(self, stem):
        text = (self.folder / f"masks/labels/val/{stem}.txt").read_text()
        return [pixels_of_line(line) for line in text.splitlines()]

    def assert_on_labels(self, masks):
        """`masks` are pairs of an image's stem and a set of pixels."""
        self.assertGreater(len(masks), 3)
        overlaps = [max(iou(pixels, truth) for truth in self.labelled(stem)) for stem, pixels in masks]
        self.assertGreater(sum(overlaps) / len(overlaps), 0.6)

    @unittest.skipIf(ON_GPU, "the shim is too slow to learn")
    def test_a_model_learns_masks_and_every_output_has_them(self):
        self.make_data(96)
        trained = self.result(f"{TRAIN} --epochs 30 --nbs 4 --mosaic 0 --scale 0.1 --lr0 0.01 --optimizer AdamW")
        self.assertEqual(trained["task"], "segment")
        self.assertGreater(trained["mask"]["map50"], 0.4)
        weights = f"--weights {trained['save_dir']}/weights/best.safetensors"

        scored = self.result(f"val {weights} {DATA} --save-json --coco-metrics --project scored")
        self.assertAlmostEqual(scored["mask"]["map"], trained["mask"]["map"], delta=0.005)
        (results,) = (self.folder / "scored/exp").glob("*.json")
        stems = {path.stem.lstrip("0") or "0": path.stem for path in (self.folder / "masks/labels/val").iterdir()}
        confident = [one for one in json.loads(results.read_text()) if one["score"] > 0.25]
        self.assert_on_labels(
            [(stems[str(one["image_id"])], pixels_of_counts(one["segmentation"]["counts"])) for one in confident]
        )

        for name, flags in (("plain", ""), ("retina", "--retina-masks --img 56")):
            detect = f"detect {weights} --source masks/images/val {DEVICE} --save-txt --project found --name {name}"
            images = self.result(f"{detect} {flags}")["images"]
            lines, polygons = [], []
            for image in images:
                stem = image["path"].rsplit("/", 1)[1].split(".")[0]
                for box in image["boxes"]:
                    polygons.append((stem, set().union(*map(pixels_of_polygon, box["polygons"]))))
            for path in (self.folder / "found" / name / "labels").iterdir():
                lines += [(path.stem, pixels_of_line(line)) for line in path.read_text().splitlines()]
            self.assertEqual(len(lines), len(polygons))
            self.assert_on_labels(lines)
            self.assert_on_labels(polygons)
        seen = max(images, key=lambda image: len(image["boxes"]))
        tracked = self.result(f"track {weights} --source {seen['path']} {DEVICE} {flags} --nosave")["images"][0]
        self.assertEqual(tracked["boxes"], [{**box, "id": id_} for id_, box in enumerate(seen["boxes"], 1)])
        self.assert_refused(f"val {weights} {DATA} --augment", "--augment", "segment")

    def test_a_killed_run_resumes_to_the_same_bytes(self):
        self.make_data(8)
        masks = "--overlap-mask false --mask-ratio 2 --copy-paste 0.5 --mixup 0.3 --degrees 30"
        command = f"{TRAIN} --epochs {3 if ON_GPU else 40} --multi-scale 32 48 {masks}"
        self.result(f"{command} --name whole --workers 1")
        with self.start(f"{command} --name cut") as process:
            next(line for line in process.stderr if line.startswith("Epoch"))
            process.send_signal(signal.SIGKILL)
        self.result(f"train --resume {DEVICE}")
        self.assertTrue(self.weights("cut") == self.weights("whole"))
        self.assertIn(b"overlap_mask: false", self.weights("cut"))
        self.assertGreater(float(self.rows("cut")[-1]["val/seg_loss"]), 0)

    @unittest.skipIf(ON_GPU, "the shim has one card")
    def test_two_ranks_have_the_loss_of_one(self):
        self.make_data(8)
        self.result(f"{TRAIN} --epochs 1 --name one")
        self.result(f"{TRAIN} --epochs 1 --name two --nproc-per-node 2 --sync-bn")
        one, two = (float(self.rows(run)[0]["train/seg_loss"]) for run in ("one", "two"))
        self.assertGreater(one, 1)
        self.assertAlmostEqual(two, one, delta=1e-3)

    @unittest.skipIf(ON_GPU, "no device is involved")
    def test_wrong_labels_and_settings_are_refused(self):
        self.make_data(2)
        self.assert_refused(f"{TRAIN} --mask-ratio 2.5", "mask_ratio")
        label = min((self.folder / "masks/labels/train").iterdir())
        label.write_text("0 0.1 0.1 0.5 0.1 0.5 0.5\n1 0.5 0.5 0.2 0.2\n")
        self.assert_refused(TRAIN, f"{label.name}:2", "polygon")


if __name__ == "__main__":
    unittest.main()
