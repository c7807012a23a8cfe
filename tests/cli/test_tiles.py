"""--tile, as a user runs it, on sheets of the generated shapes."""

import shutil
import signal
import struct
import unittest

from pictures import npy, png, read_shapes_png
from test_commands import DEVICE, ON_GPU, TRAINED, CommandTest
from test_rotated_boxes import MODEL as ROTATED_MODEL
from test_segmentation import MODEL as MASK_MODEL

CELL, ACROSS = 48, 4
SIDE = CELL * ACROSS
DATA = f"--data sheets/data.yaml {DEVICE}"


def blank_tiff(file, width, height):
    """Uncompressed and black, in a file with a hole."""
    fields = {256: width, 257: height, 258: 8, 259: 1, 262: 2, 273: 1024, 277: 3, 278: height, 279: 3 * width * height}
    entries = b"".join(struct.pack("<2H2I", tag, 4, 1, value) for tag, value in fields.items())
    with file.open("wb") as opened:
        opened.write(b"II*\0" + struct.pack("<IH", 8, len(fields)) + entries + bytes(4))
        opened.truncate(1024 + 3 * width * height)


class Tiles(CommandTest):
    def make_sheets(self, task="detect", sheets=2, extension="png", encode=png):
        count = sheets * ACROSS**2
        self.result(f"shapes --task {task} --output cells --train-images {count} --val-images {count} --img {CELL}")
        cells, folder = self.folder / "cells", self.folder / "sheets"
        for split in ("train", "val"):
            for kind in ("images", "labels"):
                (folder / kind / split).mkdir(parents=True)
            files = sorted((cells / "images" / split).iterdir())
            for sheet in range(sheets):
                rows, lines = [[] for _ in range(SIDE)], []
                for place, file in enumerate(files[sheet::sheets]):
                    corner = (place % ACROSS, place // ACROSS)
                    for y, row in enumerate(read_shapes_png(file)):
                        rows[corner[1] * CELL + y] += row
                    for line in (cells / "labels" / split / f"{file.stem}.txt").read_text().splitlines():
                        kind, *values = line.split()
                        shifts = [*corner, 0, 0] if task == "detect" else corner * (len(values) // 2)
                        moved = ((float(value) + shift) / ACROSS for value, shift in zip(values, shifts, strict=True))
                        lines.append(" ".join([kind, *map(str, moved)]))
                (folder / "images" / split / f"{sheet}.{extension}").write_bytes(encode(rows))
                (folder / "labels" / split / f"{sheet}.txt").write_text("\n".join(lines))
        shutil.copy(cells / "data.yaml", folder)

    def test_tiles_keep_the_score_that_shrinking_loses(self):
        self.make_sheets()
        alone = self.result(f"val --weights {TRAINED} --data cells/data.yaml {DEVICE} --project ''")
        val = f"val --weights {TRAINED} {DATA} --project ''"
        tiled = self.result(f"{val} --tile {CELL}")
        self.assertEqual((tiled["images"], tiled["boxes"]), (2, alone["boxes"]))
        self.assertGreater(tiled["map50"], 0.8 * alone["map50"])
        self.assertLess(self.result(val)["map50"], 0.3 * alone["map50"])
        keywords = f"val model={TRAINED} data=sheets/data.yaml tile={CELL} batch=5 device={DEVICE.split()[1]}"
        self.assertAlmostEqual(self.result(keywords)["map50"], tiled["map50"], delta=0.02 if ON_GPU else 1e-4)

        detect = f"--weights {TRAINED} --source sheets/images/val/0.png --tile {CELL} {DEVICE}"
        boxes = self.result(f"detect {detect} --conf-thres 0.05")["images"][0]["boxes"]
        self.assertEqual({int(box["xyxy"][0] // CELL) for box in boxes}, set(range(ACROSS)))
        self.assertEqual(self.result(f"detect {detect} --max-det 300 --conf-thres 0.05")["images"][0]["boxes"], boxes)
        self.assertEqual(len(self.result(f"detect {detect} --max-det 3")["images"][0]["boxes"]), 3)
        self.assertTrue(all(box["id"] > 0 for box in self.result(f"track {detect}")["images"][0]["boxes"]))

    def test_tiled_weights_stay_tiled(self):
        self.make_sheets()
        files = sorted((self.folder / "sheets").rglob("*"))
        exact = "--precision fp32"
        trained = self.result(f"train --weights {TRAINED} {DATA} --tile {CELL} --epochs 1 --batch-size 8 {exact}")
        self.assertIn("An epoch has 52 tiles of 48 pixels", self.said)
        self.assertEqual(sorted((self.folder / "sheets").rglob("*")), files)
        self.assertGreater(trained["map50"], 0.3)
        best = "runs/train/exp/weights/best.safetensors"
        self.result(f"export --weights {best} --output exported.safetensors")
        for weights in (best, "exported.safetensors"):
            scored = self.result(f"val --weights {weights} {DATA} --project '' {exact}")
            self.assertAlmostEqual(scored["map50"], trained["map50"], delta=0.005)
        self.assertLess(self.result(f"val --weights {best} {DATA} --project '' --tile 0")["map50"], 0.3)
        self.result(f"detect --weights {best} --source sheets/images/val --nosave {DEVICE}")
        self.assertIn("tiles of 48 pixels, as the weights were trained", self.said)
        self.result(f"export --weights {best} --output exported.onnx")
        self.assertIn("trained on tiles of 48 pixels", self.said)
        self.assert_refused(f"train --weights {best} {DATA} --rect", "--rect", "--tile 0")
        self.assert_refused(f"detect --weights {best} {TRAINED} --source sheets/images/val", "different --tile")
        self.assert_refused("train --resume runs/train/exp/weights/last.safetensors --epochs 2 --tile 64", "--tile")

    @unittest.skipIf(ON_GPU, "the shim is too slow")
    def test_the_weights_do_not_depend_on_the_cache_or_on_an_interrupt(self):
        self.make_sheets(sheets=1)
        train = f"train --cfg small.yaml {DATA} --tile {CELL} --epochs 8 --batch-size 8 --noplots --threads 1"
        self.result(f"{train} --name whole --cache-images disk")
        with self.start(f"{train} --name cut") as process:
            next(line for line in process.stderr if line.startswith("Epoch"))
            process.send_signal(signal.SIGINT)
            process.communicate()
        self.result("train --resume runs/train/cut/weights/last.safetensors --epochs 8 --cache-images none")
        self.assertIn("each tile decodes its image again", self.said)
        self.assertTrue(self.weights("cut") == self.weights("whole"))

    @unittest.skipIf(ON_GPU, "the shim is too slow")
    def test_masks_and_rotated_boxes_are_in_the_pixels_of_the_whole_image(self):
        for task, model, key in (("segment", MASK_MODEL, "polygons"), ("obb", ROTATED_MODEL, "xywhr")):
            self.make_sheets(task)
            (self.folder / "model.yaml").write_text(model)
            quickly = "--batch-size 4 --nbs 4 --mosaic 0 --scale 0.1 --lr0 0.01 --optimizer AdamW --noval --noplots"
            trained = self.result(f"train --cfg model.yaml {DATA} --tile {CELL} --epochs 25 {quickly} --name {task}")
            self.assertGreater(trained.get("mask", trained)["map50"], 0.3)
            weights = f"--weights runs/train/{task}/weights/last.safetensors"
            scored = self.result(f"val {weights} {DATA} --coco-metrics --noplots")
            self.assertAlmostEqual(scored["map50"], trained["map50"], delta=0.02)
            boxes = self.result(f"detect {weights} --source sheets/images/val/0.png {DEVICE}")["images"][0]["boxes"]
            centres = [box[key][0][0][0] if task == "segment" else box[key][0] for box in boxes]
            self.assertGreater(max(centres), SIDE - CELL)
            for box, x in zip(boxes, centres, strict=True):
                self.assertTrue(box["xyxy"][0] <= x <= box["xyxy"][2])
            for name in ("cells", "sheets"):
                shutil.rmtree(self.folder / name)

    def test_other_channels_are_tiled_too(self):
        def five_channels(rows):
            return npy([[(*pixel, *pixel[:2]) for pixel in row] for row in rows])

        self.make_sheets(sheets=1, extension="npy", encode=five_channels)
        with (self.folder / "sheets/data.yaml").open("a") as data:
            data.write("channels: 5\n")
        trained = self.result(f"train --weights {TRAINED} {DATA} --tile {CELL} --epochs 1 --batch-size 8")
        self.assertGreater(trained["map50"], 0.2)
        detect = f"detect --weights runs/train/exp/weights/best.safetensors --source sheets/images/val {DEVICE}"
        self.assertGreater(len(self.result(f"{detect} --conf-thres 0.05")["images"][0]["boxes"]), ACROSS**2)

    def test_tiles_are_suggested_only_where_objects_shrink(self):
        self.make_sheets()
        for flags, is_suggested in ((f"--img {CELL}", True), (f"--img {SIDE}", False), (f"--tile {CELL}", False)):
            self.result(f"check --cfg small.yaml --data sheets/data.yaml {flags}")
            self.assertEqual("add --tile" in self.said, is_suggested, flags)
        blank_tiff(self.folder / "wide.tif", 2400, 1800)
        detect = f"detect --weights {TRAINED} {DEVICE} --source"
        for source, is_suggested in (("wide.tif", True), ("wide.tif --tile 0", False), ("cells/images/val", False)):
            self.result(f"{detect} {source} --nosave")
            self.assertEqual("add --tile" in self.said, is_suggested, source)

    def test_a_huge_tiff_file_is_not_held_beside_its_pixels(self):
        blank_tiff(self.folder / "huge.tif", 10000, 9000)
        detect = f"detect --weights {TRAINED} --device cpu --source"
        # The pixels take 258 MiB, and so does the file.
        self.result(f"{detect} huge.tif --nosave --memory-limit 400MiB")
        blank_tiff(self.folder / "wide.tif", 2400, 1800)
        self.result(f"{detect} wide.tif --output drawn")
        self.assertEqual(self.result(f"{detect} drawn/wide.tif --nosave")["skipped"], [])

    def test_what_cannot_be_tiled_is_refused(self):
        detect = f"detect --weights {TRAINED} --source shapes/images/val"
        self.assert_refused(f"{detect} --tile 8", "--tile", "32")
        self.assert_refused(f"{detect} --tile 64 --img-size 96x64", "square")
        self.result("shapes --task classify --output kinds --train-images 6 --val-images 3 --img 32")
        self.assert_refused("train --cfg yolo11n-cls --data kinds --tile 64", "--tile", "classifies")


if __name__ == "__main__":
    unittest.main()
