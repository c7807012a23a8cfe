"""Classification, from class folders to predictions. Under the shim, it runs on GPU 0."""

import csv
import shutil
import unittest
from pathlib import Path

from faults import LAST, FaultTest, environment_for
from test_commands import DEVICE, ON_GPU
from test_ranks import ranks, read_checkpoint

MODEL = """\
nc: 1000
backbone:
  - [-1, 1, Conv, [8, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [32, 3, 2]]
head:
  - [-1, 1, Classify, [nc]]
"""
TRAIN = "train --cfg classifier.yaml --data folders --img 32 --batch-size 6"
SHORT = f"{TRAIN} --epochs 1 --noplots {DEVICE}"
WEIGHTS = f"--weights runs/train/exp{LAST} {DEVICE}"
NAMES = ["circle", "square", "triangle"]


class ClassifyTest(FaultTest):
    def setUp(self):
        super().setUp()
        # With one cache for all tests, a GPU's self-check runs only once.
        cache = Path(environment_for(self.folder)["XDG_CACHE_HOME"])
        cache.with_name("shared").mkdir(parents=True, exist_ok=True)
        cache.symlink_to("shared")
        self.write("classifier.yaml", MODEL)
        self.result("shapes --task classify --output folders --train-images 15 --val-images 9 --img 40")

    def weights_of(self, flags):
        return read_checkpoint(self.read(self.result(f"{TRAIN} --noplots {flags}")["save_dir"] + LAST))[1]

    def guesses(self, flags=""):
        """For each validation image, its folder and its classes."""
        images = self.result(f"detect --source folders/val/*/*.png {WEIGHTS} {flags}")["images"]
        return [(image["path"].split("/")[-2], image["classes"]) for image in images]


class Training(ClassifyTest):
    def test_val_and_detect_confirm_a_run(self):
        trained = self.result(f"{TRAIN} --epochs 2 --dropout 0.2 --precision fp32 {DEVICE}")
        scored = self.result(f"val --data folders --weights runs/train/exp/weights/best.safetensors {DEVICE}")
        self.assertEqual((trained["task"], trained["top5"]), ("classify", 1))
        self.assertEqual((scored["task"], scored["top1"], scored["images"]), ("classify", trained["top1"], 9))
        self.assertEqual([(row["name"], row["images"]) for row in scored["per_class"]], [(name, 3) for name in NAMES])
        self.assertFalse({"boxes", "map"} & {*scored, *scored["per_class"][0]})
        for run in (trained["save_dir"], scored["save_dir"]):
            self.assertTrue(self.read(f"{run}/confusion_matrix.png"))
            self.assertNotRegex(
                self.read(f"{run}/report.html").decode().split("</style>")[1], r"[Bb]oxes |mAP50|>background"
            )

        guesses = self.guesses("--save-txt --output found")
        for _, classes in guesses:
            confidences = [one["confidence"] for one in classes]
            self.assertEqual(confidences, sorted(confidences, reverse=True))
            self.assertAlmostEqual(sum(confidences), 1, places=4)
        right = sum(folder == classes[0]["name"] for folder, classes in guesses)
        self.assertAlmostEqual(self.result(f"val --data folders --noplots {WEIGHTS}")["top1"], right / 9)
        lines = [f"{one['confidence']:.2f} {one['name']}" for one in guesses[0][1]]
        self.assertEqual(self.read("found/labels/00000.txt").decode().splitlines(), lines)
        self.assertEqual([one["class"] for one in self.guesses("--nosave --classes square")[0][1]], [1])
        self.assertEqual(self.guesses("--nosave --max-det 1")[0][1], guesses[0][1][:1])

    @unittest.skipIf(ON_GPU, "too slow on the shim")
    def test_an_ensemble_is_averaged_before_the_threshold(self):
        paths = [self.result(f"{SHORT} --seed {seed}")["save_dir"] + LAST for seed in (0, 1)]

        def confidences(flags):
            (image,) = self.result(f"detect --source folders/val/circle/00000.png --nosave {DEVICE} {flags}")["images"]
            return {one["name"]: one["confidence"] for one in image["classes"]}

        low, high = sorted(confidences(f"--weights {path}")["circle"] for path in paths)
        self.assertGreater(high - low, 1e-4)
        together = confidences(f"--weights {' '.join(paths)} --conf-thres {0.75 * low + 0.25 * high}")
        self.assertAlmostEqual(together["circle"], (low + high) / 2, places=4)

    @unittest.skipIf(ON_GPU, "too slow on the shim")
    def test_it_learns(self):
        self.result("shapes --task classify --output many --train-images 240 --val-images 60 --img 32")
        plain = "--auto-augment none --erasing 0 --scale 0.1 --nbs 16 --batch-size 16 --lr0 0.01 --optimizer AdamW"
        trained = self.result(f"{TRAIN} --data many --epochs 12 --noplots --noval {plain} {DEVICE}")
        self.assertGreater(trained["top1"], 0.7)

    @unittest.skipIf(ON_GPU, "too slow on the shim")
    def test_a_stopped_run_goes_on_to_the_same_bytes(self):
        line = f"{TRAIN} --epochs 3 --noplots --dropout 0.5 --multi-scale --image-weights {DEVICE}"
        self.result(f"{line} --name whole")
        self.stop(f"{line} --name cut")
        self.result("train --resume")
        for name in (LAST, "/results.csv"):
            self.assertTrue(self.read(f"runs/train/whole{name}") == self.read(f"runs/train/cut{name}"), name)

    @unittest.skipIf(ON_GPU, "too slow on the shim")
    def test_ranks_train_as_one_process_does(self):
        line = "--epochs 2 --dropout 0.5 --optimizer SGD --sync-bn --precision fp32"
        alone, shared = (self.weights_of(f"{line} {where}") for where in (DEVICE, ranks(2)))
        plain = self.weights_of(f"{line} --dropout 0 {DEVICE}")

        def distance(other, name="model.3.linear.weight"):
            return max(abs(a - b) for a, b in zip(alone[name], other[name], strict=True))

        self.assertLess(distance(shared), distance(plain) / 100)


@unittest.skipIf(ON_GPU, "nothing here depends on the device")
class Settings(ClassifyTest):
    def test_each_key_changes_the_run(self):
        keys = ["", "--erasing 0", "--scale 0.9", "--flipud 1", "--label-smoothing 0.2"]
        keys += [f"--auto-augment {policy}" for policy in ("none", "autoaugment", "augmix", "none --hsv-h 0.5")]
        losses = set()
        for key in keys:
            table = self.read(self.result(f"{SHORT} {key}")["save_dir"] + "/results.csv").decode()
            losses.add(next(csv.DictReader(table.splitlines()))["train/cls_loss"])
        self.assertEqual(len(losses), len(keys))

    def test_what_needs_boxes_is_refused(self):
        self.result(f"{SHORT} --hyp hyp.ultralytics --mosaic 0")
        for flag in ("--rect", "--quad", "--single-cls", "--close-mosaic 3", "--mixup 0.1", "--degrees 9", "--box 2"):
            self.assert_refused(f"{SHORT} {flag}", flag.split()[0][2:], "does not apply")
        for flag in (
            "--coco-metrics",
            "--save-json",
            "--save-hybrid",
            "--single-cls",
            "--iou-thres 0.5",
            "--max-det 2",
        ):
            self.assert_refused(f"val --data folders {WEIGHTS} {flag}", flag.split()[0], "does not apply")
        for flag in ("--augment", "--save-crop", "--agnostic-nms"):
            self.assert_refused(f"detect --source folders/val/circle {WEIGHTS} {flag}", flag)
        self.assert_refused(f"export --weights runs/train/exp{LAST} --output a.onnx --nms", "--nms")
        self.assert_refused(f"{SHORT} --data shapes/data.yaml", "class folder")
        self.assert_refused(f"{SHORT} --cfg yolo11n", "no data.yaml", "yolo11n-cls")

    def test_the_default_size_is_224(self):
        self.result("bench --cfg classifier.yaml --batch-size 2 --steps 1")
        self.assertIn("224", self.said)


@unittest.skipIf(ON_GPU, "nothing here depends on the device")
class Folders(ClassifyTest):
    def move(self, source, target):
        (self.folder / target).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / source).rename(self.folder / target)

    def counts(self, data="folders"):
        classes = self.result(f"check --data {data} --img 32")["classes"]
        return [(row["name"], row["train_images"], row["val_images"]) for row in classes]

    def test_the_usual_layouts_give_the_same_classes(self):
        expected = [(name, 5, 3) for name in NAMES]
        self.write("folders/train/.ipynb_checkpoints/0.png", self.read("folders/train/circle/00000.png"))
        self.write("folders/train/notes/about.txt", "no images here")
        self.move("folders/train/circle/00000.png", "folders/train/circle/monday/00000.png")
        for old, new in (("val", "Valid"), ("Valid", "validation"), ("validation", "test")):
            self.move(f"folders/{old}", f"folders/{new}")
            self.assertEqual(self.counts(), expected)
        self.write("mine.yaml", "train: folders/train\nval: folders/test\nnames: [triangle, square, circle]\n")
        self.assertEqual(self.counts("mine.yaml --cfg classifier.yaml"), expected[::-1])
        held_out = self.counts("folders/train")
        self.assertEqual([training + validation for _, training, validation in held_out], [5, 5, 5])
        self.assertGreater(sum(validation for *_, validation in held_out), 0)

    def test_a_missing_class_shifts_no_ids(self):
        self.result(SHORT)
        shutil.rmtree(self.folder / "folders/val/circle")
        self.move("folders/val/square", "folders/val/0: null")
        self.assertEqual(self.counts(), [("circle", 5, 0), ("square", 5, 0), ("triangle", 5, 3), ("0: null", 0, 3)])
        # A guess is wrong even if its class is not in the dataset at all.
        for name in NAMES:
            shutil.copytree(self.folder / "folders/train" / name, self.folder / f"only-{name}/val" / name)
            images = self.result(f"detect --source only-{name}/val/{name} --nosave {WEIGHTS}")["images"]
            right = sum(image["classes"][0]["name"] == name for image in images)
            self.assertAlmostEqual(self.result(f"val --data only-{name} --noplots {WEIGHTS}")["top1"], right / 5)


if __name__ == "__main__":
    unittest.main()
