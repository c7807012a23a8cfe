"""Datasets that are damaged, hostile, moved or unusual give the right data or a refusal."""

import json
import os
import resource
import shutil
import signal
import unittest

from formats import read_onnx
from pictures import png, read_shapes_png
from test_ranks import FOREVER, TRAIN, RankTest, ranks, read_checkpoint

CHECK = "check --cfg small.yaml --data shapes --img 48 --workers 1"
NAMES = "names: [circle, square, triangle]\n"


class Reading(RankTest):
    def setUp(self):
        super().setUp()
        self.shapes = self.folder / "shapes"

    def write_data(self, text):
        (self.shapes / "data.yaml").write_text(text)

    def run_capped(self, line):
        """With 400 MiB and 10 s of processor time. Returns the exit status and what it said."""

        def cap():
            resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))
            resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

        process = self.start(line, preexec_fn=cap)
        said = process.communicate()[1]
        return process.returncode, said

    def while_stopped(self, process, change):
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        change()
        process.send_signal(signal.SIGCONT)

    def test_a_dataset_that_vanishes_stops_the_run_which_then_resumes(self):
        line = f"{TRAIN} {ranks(1)} --epochs 40 --cache none --noplots"
        self.result(f"{line} --name whole")
        for split in ("train", "val"):
            images = self.shapes / "images" / split
            process = self.running(f"{line} --name {split}")
            self.while_stopped(process, lambda images=images: images.rename(self.folder / "away"))
            said = process.communicate()[1]
            self.assertEqual(process.returncode, 1, said)
            self.assertRegex(said, r"can no longer be read.*--resume")
            (self.folder / "away").rename(images)
            self.result(f"train --resume runs/train/{split}/weights/last.safetensors {ranks(1)}")
            self.assertEqual(self.difference("whole", split), 0)

    def test_a_run_without_a_checkpoint_is_saved_when_its_dataset_vanishes(self):
        images = self.shapes / "images/train"
        process = self.running(f"{TRAIN} {ranks(1)} --epochs 40 --cache none --noplots --nosave")
        self.while_stopped(process, lambda: images.rename(self.folder / "away"))
        self.assert_ends(process, 1, "and saved")
        (self.folder / "away").rename(images)
        self.assertEqual(self.result(f"train --resume {ranks(1)}")["epochs"], 40)

    def test_ranks_stop_together_when_the_dataset_vanishes(self):
        # Each rank has one of the three validation images.
        process = self.running(f"{FOREVER} {ranks(3)} --cache none --noplots")
        (self.shapes / "images/val").rename(self.folder / "away")
        self.assert_ends(process, 1, "can no longer be read")

    def test_a_split_that_is_largely_unusable_is_refused(self):
        for number in range(6):
            if number == 5:
                self.assertEqual(self.result(CHECK)["train_images"], 5)
            (self.shapes / f"images/train/{number:05}.png").write_text("damaged")
        self.assert_refused(CHECK, "6 of its 10 images", "00000.png")
        self.result("shapes --output large --train-images 100 --val-images 1 --img 32")
        for number in range(10):
            if number == 9:
                self.assertEqual(self.result(f"{CHECK} --data large")["train_images"], 91)
            (self.folder / f"large/labels/train/{number:05}.txt").write_text("0 16 16 8 8")
        self.assert_refused(f"{CHECK} --data large", "10 of its 100 images")

    def test_a_missing_image_is_not_taken_from_another_split(self):
        (self.shapes / "val.txt").write_text("/elsewhere/images/val/00001.png\n")
        self.write_data(f"train: images/train\nval: val.txt\n{NAMES}")
        self.assertEqual(self.result(CHECK)["val_images"], 1)
        self.assertRegex(self.said, r"/elsewhere/images/val/.* taken from \S*shapes/images/val")
        (self.shapes / "val.txt").write_text("/elsewhere/test/images/train/00001.png\n")
        self.assert_refused(CHECK, "/elsewhere/test/images/train/00001.png", "train split")

    def test_training_names_images_that_are_in_both_splits(self):
        shutil.copy(self.shapes / "images/train/00002.png", self.shapes / "images/val/twin.png")
        self.result(f"{TRAIN} {ranks(1)} --epochs 1 --noplots")
        self.assertRegex(self.said, r"twin.png.*00002.png.*both train and val")

    def test_results_are_never_data(self):
        self.write_data(f"train: .\nval: images/val\n{NAMES}")
        self.result(f"{TRAIN} {ranks(1)} --epochs 1 --project shapes/runs/train")
        weights = "--weights shapes/runs/train/exp/weights/last.safetensors --device cpu"
        self.result(f"detect {weights} --source shapes/images/val --output shapes/images")
        self.assertEqual(self.result(CHECK)["train_images"], 13)
        # The Python trainers keep no record of their files.
        (self.shapes / "runs/train/exp/.yoke-output").unlink()
        self.assertEqual(self.result(CHECK)["train_images"], 13)

    def test_twelve_bit_images_give_the_weights_of_their_eight_bit_twins(self):
        deep = shutil.copytree(self.shapes, self.folder / "deep")
        for path in self.shapes.glob("images/*/*.png"):
            grey = [[pixel[1] for pixel in row] for row in read_shapes_png(path)]
            for row in grey[:4]:
                row[:8] = [0] * 4 + [255] * 4
            grey[20][20] = 255
            path.write_bytes(png([[(value,) for value in row] for row in grey]))
            values = [[(7000 + 16 * value,) for value in row] for row in grey]
            # A hot pixel is no part of the range.
            values[20][20] = (65535,)
            (deep / path.relative_to(self.shapes)).write_bytes(png(values, depth=16))
        found = {}
        for name in ("shapes", "deep"):
            self.result(f"{TRAIN} {ranks(1)} --epochs 2 --noplots --data {name} --name {name}")
            weights = f"--weights runs/train/{name}/weights/last.safetensors --device cpu --conf 0.0001"
            (image,) = self.result(f"detect {weights} --source {name}/images/val/00000.png --nosave")["images"]
            scored = self.result(f"val {weights} --data {name} --save-json --noplots")
            found[name] = image["boxes"], (self.folder / scored["save_dir"] / "last_predictions.json").read_text()
        self.assertEqual(json.loads(read_checkpoint(self.weights("deep"))[0]["pixel_range"]), [7000, 11080])
        self.assertNotIn("pixel_range", read_checkpoint(self.weights("shapes"))[0])
        self.assertEqual(self.difference("shapes", "deep"), 0)
        self.assertGreater(len(found["deep"][0]), 10)
        self.assertEqual(found["deep"], found["shapes"])

        # A resumed run keeps its range, whatever the images have now.
        process = self.running(f"{TRAIN} {ranks(1)} --epochs 40 --noplots --data deep --name cut")
        process.send_signal(signal.SIGINT)
        self.assert_ends(process, 1, "interrupted")
        (deep / "images/train/00000.png").write_bytes(png([[(20000,)] * 48] * 48, depth=16))
        self.result(f"train --resume {ranks(1)}")
        self.assertEqual(json.loads(read_checkpoint(self.weights("cut"))[0]["pixel_range"]), [7000, 11080])
        exported = self.result("export --weights runs/train/cut/weights/last.safetensors")["output"]
        self.assertEqual(json.loads(read_onnx(self.folder / exported)[2]["pixel_range"]), [7000, 11080])

    def test_mixup_acts_without_mosaic(self):
        boxes = []
        for mixup in (0, 1):
            (self.folder / "hyp.yaml").write_text(f"mosaic: 0\nmixup: {mixup}\nscale: 0\ntranslate: 0")
            boxes.append(self.result(f"{CHECK} --hyp hyp.yaml --samples 10")["samples"]["boxes_per_image"])
        self.assertGreater(boxes[0], 1)
        self.assertAlmostEqual(boxes[1], 2 * boxes[0])

    def test_channels_beyond_the_limit_are_refused(self):
        self.write_data(f"train: images/train\nval: images/val\n{NAMES}channels: 3")
        self.assertEqual(self.result(CHECK)["train_images"], 10)
        self.write_data(f"train: images/train\nval: images/val\n{NAMES}channels: 513")
        self.assert_refused(CHECK, "data.yaml:4", "channels")

    def test_aliases_cannot_fill_the_memory(self):
        aliases = ", *a" * 19999
        self.write_data(f"train: images/train\nval: images/val\nnames: [&a {'x' * 100000}{aliases}]")
        status, said = self.run_capped(CHECK)
        self.assertEqual(status, 2, said)
        self.assertIn("aliases", said)
        self.write_data(f"train: [&a images/train{aliases}]\nval: images/val\n{NAMES}")
        status, said = self.run_capped(CHECK)
        self.assertEqual((status, said.count("more than once")), (0, 1), said)

    def test_folders_that_link_to_each_other_are_read_once(self):
        for number in range(11):
            (self.shapes / f"images/train/{number}").mkdir()
            for other in range(11):
                (self.shapes / f"images/train/{number}/to{other}").symlink_to(f"../{other}")
        shutil.copy(self.shapes / "images/train/00000.png", self.shapes / "images/train/7")
        status, said = self.run_capped(CHECK)
        self.assertEqual(status, 0, said)
        self.assertRegex(said, r"\ntrain +11 ")

    def test_a_label_file_of_junk_costs_one_image_and_one_line(self):
        (self.shapes / "labels/train/00003.txt").write_text("x\n" * 1000000)
        status, said = self.run_capped(CHECK)
        self.assertEqual((status, said.count("00003.txt has over")), (0, 1), said)
        self.assertRegex(said, r"\ntrain +9 ")


if __name__ == "__main__":
    unittest.main()
