"""Images of any number of channels, through every command."""

import json
import math
import random
import shutil
import signal
import unittest

from formats import read_onnx
from pictures import avi, npy, png, read_shapes_png, tiff_pages
from test_commands import DEVICE, TRAINED
from test_ranks import RankTest, ranks, read_checkpoint

SIDE = 48
OFFSET = 40000
NAMES = "names: [circle, square, triangle]\n"
TRAIN = f"train --data five --img {SIDE} --batch-size 4"
START = "runs/train/start/weights/last.safetensors"


def with_fifth_channel(picture, draw):
    """Four channels of noise, and then the picture as a few hundred counts on a large offset."""
    return [[(*draw.randbytes(4), OFFSET + sum(pixel) // 2) for pixel in row] for row in picture]


def channels_of(picture, first, end):
    return [[pixel[first:end] for pixel in row] for row in picture]


def mixed_tiff(picture, **more):
    """An RGB page, a grey one, and one of 16 bits."""
    parts = ((0, 3, "B"), (3, 4, "B"), (4, 5, "H"))
    return tiff_pages([(channels_of(picture, first, end), code) for first, end, code in parts], **more)


class Channels(RankTest):
    def setUp(self):
        super().setUp()
        draw = random.Random(0)
        self.picture = self.convert("five", 5, "tif", lambda rgb: with_fifth_channel(rgb, draw), mixed_tiff)

    def convert(self, name, channels, extension, change, encode):
        """Makes a dataset from the shapes. Returns the picture of its first validation image."""
        root = shutil.copytree(self.folder / "shapes", self.folder / name)
        (root / "data.yaml").write_text(f"train: images/train\nval: images/val\n{NAMES}channels: {channels}\n")
        for path in sorted(root.glob("images/*/*.png"), key=lambda path: path.match("val/00000.png")):
            picture = change(read_shapes_png(path))
            path.unlink()
            path.with_suffix(f".{extension}").write_bytes(encode(picture))
        return picture

    def start_weights(self, flags=""):
        self.result(f"{TRAIN} --weights {TRAINED} --epochs 1 --noplots --name start {DEVICE} {flags}")
        return json.loads(read_checkpoint(self.weights("start"))[0].get("channel_ranges", "null"))

    def boxes(self, source, weights=START, flags=""):
        line = f"detect --weights {weights} --source {source} --conf 0.001 --nosave {DEVICE} {flags}"
        return [image["boxes"] for image in self.result(line)["images"]]

    def test_objects_in_the_fifth_channel_are_learnt(self):
        draw = random.Random(1)
        root = self.folder / "five"
        for kind in ("images", "labels"):
            shutil.rmtree(root / kind)
        for split, count in (("train", 32), ("val", 12)):
            for kind in ("images", "labels"):
                (root / kind / split).mkdir(parents=True)
            for index in range(count):
                left, top, size = draw.randrange(28), draw.randrange(28), draw.randrange(10, 20)
                # The square is 300 counts above the noise.
                rgb = [[(draw.randrange(100),) for _ in range(SIDE)] for _ in range(SIDE)]
                for row in rgb[top : top + size]:
                    row[left : left + size] = [(*pixel, 600) for pixel in row[left : left + size]]
                (root / f"images/{split}/{index}.npy").write_bytes(npy(with_fifth_channel(rgb, draw)))
                box = (left + size / 2, top + size / 2, size, size)
                (root / f"labels/{split}/{index}.txt").write_text("1 " + " ".join(str(one / SIDE) for one in box))
        trained = self.result(f"{TRAIN} --weights {TRAINED} --epochs 30 --nbs 4 --precision fp32 {DEVICE}")
        self.assertIn("from 3 input channels to 5", self.said)
        # So brief a run reaches 0.85 to 0.93, by its random data. The other channels hold nothing to learn.
        self.assertGreater(trained["map50"], 0.7)
        self.assertTrue((self.folder / trained["save_dir"] / "report.html").exists())
        weights = f"--weights {trained['save_dir']}/weights/best.safetensors"
        scored = self.result(f"val {weights} --data five --precision fp32 {DEVICE}")
        self.assertAlmostEqual(scored["map50"], trained["map50"], delta=0.02)

    def test_every_count_reaches_the_network_by_the_stored_ranges(self):
        ranges = self.start_weights()
        self.assertEqual(ranges[:4], [[0, 255]] * 4)
        low, high = ranges[4]
        self.assertTrue(OFFSET <= low < high - 100 < OFFSET + 300, ranges)
        self.assertEqual(self.result("check --data five --cfg small.yaml --img 48")["channel_ranges"], ranges)
        self.result(f"dump images --weights {START} --data five --img {SIDE} --batch-size 1 --device cpu")
        seen = read_checkpoint((self.folder / "dump.safetensors").read_bytes())[1]["images"]
        expected = [
            min(max((pixel[channel] - low) / (high - low), 0), 1)
            for channel, (low, high) in enumerate(ranges)
            for row in self.picture
            for pixel in row
        ]
        self.assertLess(max(abs(ours - theirs) for ours, theirs in zip(seen, expected, strict=True)), 1e-5)

    def test_every_form_of_file_gives_the_same_boxes(self):
        self.start_weights()
        picture = self.picture
        planes = [(channels_of(picture, channel, channel + 1), "H") for channel in range(5)]
        turned = [list(column) for column in zip(*picture, strict=True)]
        forms = {
            "a.tif": mixed_tiff(picture, order=">"),
            "b.tif": tiff_pages(planes),
            "c.tif": tiff_pages([(picture, "f")]),
            "d.tif": tiff_pages([([[(value,) for value in pixel] for pixel in row], "H") for row in picture]),
            "e.tif": tiff_pages([(turned, "H")], more_tags={274: 5}),
            "f.npy": npy(picture),
            "g.npy": npy(picture, "d", channels_first=True),
            # Ultralytics' cache of an image is no second image.
            "a.npy": npy(picture),
        }
        (self.folder / "forms").mkdir()
        for name, contents in forms.items():
            (self.folder / "forms" / name).write_bytes(contents)
        (expected,) = self.boxes("five/images/val/00000.tif")
        self.assertGreater(len(expected), 5)
        self.assertEqual(self.boxes("forms"), [expected] * 7)
        self.result(f"detect --weights {START} --source forms --augment --memory-limit 1G --output drawn {DEVICE}")
        self.assertLessEqual({"a.tif", "f.jpg"}, {path.name for path in (self.folder / "drawn").iterdir()})

        # Missing data is the low end of its range, however the file marks it.
        def with_hole(value):
            return [[(*pixel[:4], value) for pixel in row] for row in picture[:9]] + picture[9:]

        (self.folder / "hole0.npy").write_bytes(npy(with_hole(0)))
        (self.folder / "hole1.npy").write_bytes(npy(with_hole(math.nan), "f"))
        (self.folder / "hole2.npy").write_bytes(npy(with_hole(3e38), "f"))
        (self.folder / "hole3.tif").write_bytes(tiff_pages([(with_hole(9e4), "f")], more_tags={42113: b"9e4"}))
        holed = self.boxes("hole*")
        self.assertEqual(holed, [holed[0]] * 4)
        self.assertNotEqual(holed[0], expected)

    def test_exports_keep_the_channels_and_their_ranges(self):
        ranges = self.start_weights()
        _, shapes, metadata = read_onnx(self.folder / self.result(f"export --weights {START}")["output"])
        self.assertIn("channel_ranges", self.said)
        self.assertEqual((json.loads(metadata["channel_ranges"]), metadata["channels"]), (ranges, "5"))
        self.assertEqual(shapes["images"][1], 5)
        self.result(f"{TRAIN} --cfg yolov5n --img 64 --epochs 1 --noplots --name nano {DEVICE}")
        nano = "runs/train/nano/weights/last.safetensors"
        expected = self.boxes("five/images/val", nano, "--conf 0.00001")
        self.assertTrue(any(expected))
        for name in ("out.pt", "out.safetensors"):
            self.result(f"export --weights {nano} --output {name}")
            self.assertEqual(self.boxes("five/images/val", name, "--conf 0.00001"), expected)

    def test_caches_ranks_and_resuming_change_no_weight(self):
        line = f"{TRAIN} --cfg small.yaml --epochs 25 --noplots --mixup 0.5 --multi-scale {ranks(2)}"
        self.result(f"{line} --name whole --cache-images none")
        process = self.running(f"{line} --name cut --cache-images ram")
        process.send_signal(signal.SIGINT)
        self.assert_ends(process, 1, "interrupted")
        self.assert_refused(f"train --resume --data shapes {ranks(1)}", "takes 5 channels", "channels: 5")
        self.result(f"train --resume {ranks(2)}")
        self.assertTrue(self.weights("cut") == self.weights("whole"))

    def test_other_channels_than_the_models_are_named(self):
        self.start_weights()
        five = "five/images/val/00000.tif"
        (self.folder / "four.npy").write_bytes(npy(channels_of(self.picture, 0, 4)))
        (self.folder / "samples.tif").write_bytes(tiff_pages([(self.picture, "H")]))
        (self.folder / "clip.avi").write_bytes(avi([png(channels_of(self.picture, 0, 3))]))
        for weights, source, cause in (
            (START, "shapes/images/val/00000.png", "it has 3 channels, and the model takes 5"),
            (START, "four.npy", "it has 4 channels, in the shape (48, 48, 4), and the model takes 5"),
            (START, "clip.avi", "frames have 3 channels, and the model takes 5"),
            (TRAINED, "samples.tif", "`channels: 5`"),
            (TRAINED, "four.npy", "NumPy array"),
            (f"{START} {TRAINED}", five, "different channels"),
        ):
            process = self.start(f"detect --weights {weights} --source {source} --nosave {DEVICE}")
            self.assertIn(cause, process.communicate()[1])
            self.assertEqual(process.returncode, 2)
        self.boxes(five, TRAINED)
        self.assertIn("only the first of its 3 pages", self.said)
        (self.folder / "bytes.npy").write_bytes(npy([[(*pixel[:4], 9) for pixel in row] for row in self.picture], "B"))
        self.boxes("bytes.npy")
        self.assertIn("its channel 5 has values from 9 to 9, which are all clipped", self.said)

        self.assert_refused(f"val --weights {TRAINED} --data five {DEVICE}", "takes RGB", "channels: 5")
        self.assert_refused(f"val --weights {START} --data shapes {DEVICE}", "takes 5 channels")
        self.assert_refused(f"{TRAIN} --weights {START} --data shapes {DEVICE}", "takes 5 channels", "channels: 3")
        (self.folder / "five/data.yaml").write_text(f"train: images/train\nval: images/val\n{NAMES}channels: 4\n")
        process = self.start("check --data five --cfg small.yaml")
        self.assertIn("it has 5 channels, and the model takes 4", process.communicate()[1])
        self.assertEqual(process.returncode, 2)

    def test_a_level_that_drifts_between_images_is_named(self):
        levels = iter(range(OFFSET, 65536, 1000))

        def drifting(rgb):
            level = next(levels)
            return [[(level + pixel[0],) for pixel in row] for row in rgb]

        self.convert("drift", 1, "npy", drifting, npy)
        for name in ("five", "drift"):
            self.result(f"check --data {name} --cfg small.yaml --img {SIDE}")
            self.assertEqual("less than a tenth of the range of channel" in self.said, name == "drift")

    def test_rgb_datasets_keep_their_meaning(self):
        line = f"train --cfg small.yaml --data shapes --img {SIDE} --batch-size 4 --epochs 2 --noplots {ranks(1)}"
        self.result(f"{line} --name plain")
        (self.folder / "shapes/images/train/depth.npy").write_bytes(npy(self.picture))
        self.result(f"{line} --name beside")
        (self.folder / "shapes/images/train/depth.npy").rename(self.folder / "shapes/images/train/00000.npy")
        with (self.folder / "shapes/data.yaml").open("a") as file:
            file.write("\nchannels: 3\n")
        self.result(f"{line} --name stated")
        self.assertTrue(self.weights("plain") == self.weights("beside") == self.weights("stated"))

    def test_one_and_three_channels_keep_their_depth(self):
        def deep(count):
            return lambda rgb: [[tuple(OFFSET + 3 * value for value in pixel[:count]) for pixel in row] for row in rgb]

        for count, extension, encode in ((1, "png", lambda grey: png(grey, depth=16)), (3, "npy", npy)):
            self.convert(f"deep{count}", count, extension, deep(count), encode)
            ranges = self.start_weights(f"--data deep{count} --exist-ok")
            self.assertEqual([OFFSET <= low < high <= OFFSET + 765 for low, high in ranges], [True] * count)
            self.assertNotIn("pixel_range", read_checkpoint(self.weights("start"))[0])
            self.assertEqual(self.result(f"val --weights {START} --data deep{count} --noplots {DEVICE}")["images"], 3)


if __name__ == "__main__":
    unittest.main()
