"""Blocks, heads and losses in Python give the graphs and the training of the same in C++."""

import csv
import os
import subprocess
import sys
import tempfile
import traceback
import unittest
from pathlib import Path

import numpy as np
from yoke import YOLO, InputError, ops, research

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
DEVICE = "0" if os.environ.get("YOKE_TEST_DEVICES") == "gpu" else "cpu"
MODEL = """\
nc: 3
scales: {{n: [0.5, 0.5, 1024]}}
{keys}
backbone:
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, Conv, [64, 3, 2]]
  - [-1, 1, Conv, [64, 3, 2]]
  - {layer}
  - [-1, 1, Conv, [64, 3, 2]]
head:
  - {head}
"""


@research.block
def Excite(layer, x, reduction=16):
    """The built-in SE."""
    squeezed = ops.relu(layer.module("fc1", "nn.Linear", ops.mean(x, (2, 1)), x.channels // reduction))
    return x * ops.sigmoid(layer.module("fc2", "nn.Linear", squeezed, x.channels))


@research.block(name="Split", repeats=True)
def c2f(layer, x, channels, shortcut=False):
    """The built-in C2f."""
    half = layer.scaled(channels) // 2
    parts = [layer.conv("cv1", x, 2 * half)]
    last = parts[0][..., half:]
    for i in range(layer.repeats):
        last = layer.module(f"m.{i}", "Bottleneck", last, half, shortcut, 1, 1.0)
        parts.append(last)
    return layer.conv("cv2", ops.concat(parts), 2 * half)


@research.loss(terms=["iou", "score"], hyperparameters={"share": 1}, replaces=True)
def Plain(batch):
    """The built-in loss with `iou_loss: diou` and `dfl: 0`."""
    target, gains = batch.assigned, batch.hyperparameters
    (centre, size), (true_centre, true_size) = ((b[..., :2], b[..., 2:]) for b in (batch.boxes, target.boxes))
    starts, ends = ((centre + size * way, true_centre + true_size * way) for way in (-0.5, 0.5))
    sides = ops.clamp(ops.minimum(*ends) - ops.maximum(*starts), 0)
    distance, span = (ops.sum(x**2, -1) for x in (centre - true_centre, ops.maximum(*ends) - ops.minimum(*starts)))
    shared, own, true = (x[..., :1] * x[..., 1:] for x in (sides, size, true_size))
    misses = (1 - shared / (own + true - shared + 1e-7) + distance / (span + 1e-7)) * target.weights
    entropy = ops.binary_cross_entropy_with_logits(batch.logits, target.classes * target.weights)
    share = gains["share"] / batch.normalizer(target.weights)
    return {"iou": ops.sum(misses) * share * gains["box"], "score": ops.sum(entropy) * share * gains["cls"]}


def command(*words):
    return subprocess.run([sys.executable, "-m", "yoke", *map(str, words)], capture_output=True, text=True, check=False)


class Research(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name)
        made = command("shapes", "--output", cls.folder / "shapes", "--img", 64, "--train-images", 8, "--val-images", 4)
        assert made.returncode == 0, made.stderr
        cls.data = cls.folder / "shapes/data.yaml"
        sys.path.insert(0, str(EXAMPLES / "python"))
        cls.addClassCleanup(sys.path.pop, 0)
        cls.addClassCleanup(setattr, sys, "dont_write_bytecode", sys.dont_write_bytecode)
        sys.dont_write_bytecode = True

    def model_file(self, layer="[-1, 1, nn.Identity, []]", keys="", head="[[3, 4], 1, Detect, [nc]]"):
        path = self.folder / f"model{len(list(self.folder.glob('*.yaml')))}.yaml"
        path.write_text(MODEL.format(layer=layer, keys=keys, head=head))
        return path

    def train(self, file, **keys):
        """The model, and the rows of results.csv."""
        model = YOLO(file)
        usual = {"data": self.data, "imgsz": 64, "batch": 4, "epochs": 2, "device": DEVICE, "plots": False}
        model.train(project=self.folder / "runs", verbose=False, **usual | keys)
        with (Path(model.ckpt_path).parents[1] / "results.csv").open() as results:
            return model, [{key: float(value) for key, value in row.items()} for row in csv.DictReader(results)]

    def test_blocks_give_the_graph_of_their_built_in_forms(self):
        for ours, built_in in [("1, Excite, [8]", "1, SE, [8]"), ("4, Split, [96, True]", "4, C2f, [96, True]")]:
            files = [self.model_file(f"[-1, {layer}]") for layer in (ours, built_in)]
            for half in (False, True):
                steps = [research.describe(file, 64, 2, half) for file in files]
                self.assertGreater(len(steps[0]), 100)
                self.assertEqual(*steps)
        self.assertEqual(*(self.train(file)[1] for file in files))

    def test_the_example_head_gives_the_ops_and_losses_of_its_plugin(self):
        import center_head

        class InPython(center_head.CenterDetect):
            pass

        research.head(InPython)
        file = self.model_file(head="[-1, 1, InPython, []]")
        model, rows = self.train(file, box=2)
        self.assertEqual(len(model(np.zeros((64, 64, 3), np.uint8), conf=0, max_det=5, verbose=False)[0].boxes), 5)
        if "CENTER_HEAD_PLUGIN" not in os.environ:
            self.skipTest("needs the plugin of examples/center_head")
        # The plugin's head has the example's name, which another process leaves free.
        script = "import sys, yoke.research; yoke.load_plugin(sys.argv[1])\n"
        script += "for node in yoke.research.describe(sys.argv[2], 64, 4): print(node)"
        native = self.model_file(head="[-1, 1, CenterDetect, []]")
        plugin = os.environ["CENTER_HEAD_PLUGIN"]
        theirs = subprocess.check_output([sys.executable, "-c", script, plugin, native], text=True).splitlines()
        # C++ leaves the order of operands open, and so that of the nodes.
        self.assertEqual(sorted(research.describe(file, 64, 4)), sorted(theirs))
        keys = ["imgsz=64", "batch=4", "epochs=2", "box=2", "plots=False", f"device={DEVICE}", f"plugin={plugin}"]
        done = command("train", f"model={native}", f"data={self.data}", f"project={self.folder}", "name=native", *keys)
        self.assertEqual(done.returncode, 0, done.stderr)
        with (self.folder / "native/results.csv").open() as results:
            for ours, row in zip(rows, csv.DictReader(results), strict=True):
                for key in ("train/heat_loss", "train/box_loss", "val/heat_loss", "val/box_loss"):
                    self.assertAlmostEqual(ours[key] / float(row[key]), 1, 3)

    def test_a_composed_loss_trains_as_the_built_in_one(self):
        exact = {"optimizer": "SGD", "lr0": 0.01, "nbs": 4, "warmup_epochs": 0, "precision": "fp32"}
        for keys in ("", "end2end: True\nreg_max: 1"):
            with self.subTest(keys):
                _, built_in = self.train(self.model_file(keys=keys), iou_loss="diou", dfl=0, box=6, cls=1, **exact)
                _, ours = self.train(
                    self.model_file(keys=f"{keys}\ncustom_loss: Plain"), box=3, cls=0.5, share=2, **exact
                )
                self.assertNotIn("train/box_loss", ours[0])
                for own, row in zip(ours, built_in, strict=True):
                    for split in ("train", "val"):
                        self.assertAlmostEqual(own[f"{split}/iou_loss"] / row[f"{split}/box_loss"], 1, 3)
                        self.assertAlmostEqual(own[f"{split}/score_loss"] / row[f"{split}/cls_loss"], 1, 3)

    def test_losses_build_in_16_bits(self):
        import block_and_loss  # noqa: F401

        for keys in ("custom_loss: Plain", "custom_loss: Wasserstein\nend2end: True\nreg_max: 1"):
            step = research.describe(self.model_file("[-1, 1, Contrast, []]", keys), 64, 2, half=True)
            convolutions = [node for node in step if node.startswith("conv")]
            self.assertTrue(convolutions and all("bf16" in node for node in convolutions))
            self.assertEqual([node for node in step if node.startswith("elementwise") and "bf16" in node], [])

    def test_weights_say_what_they_need(self):
        import block_and_loss  # noqa: F401

        model, rows = self.train(EXAMPLES / "python/block_and_loss.yaml", nwd=3, epochs=1)
        self.assertTrue(all(rows[0][f"train/{term}_loss"] > 0 for term in ("box", "dfl", "cls", "nwd")))
        self.assertTrue(Path(model.export(verbose=False)).is_file())
        refused = command("val", "--weights", model.ckpt_path, "--data", self.data)
        self.assertEqual(refused.returncode, 2)
        self.assertRegex(refused.stderr, r"best.safetensors needs Python code.* Contrast \(block_and_loss.Contrast\)")

        model, _ = self.train(self.model_file(keys="custom_loss: Wasserstein"), epochs=1)
        job = ["--weights", model.ckpt_path, "--data", self.data, "--project", self.folder / "command"]
        self.assertEqual(command("val", *job).returncode, 0)
        self.assertRegex(command("train", *job).stderr, "the loss Wasserstein, whose Python code is not loaded")

    def test_a_function_runs_for_each_shape_and_never_for_a_step(self):
        shapes = []

        @research.block
        def Watched(layer, x):
            shapes.append((layer.training, x.shape))
            return x * layer.parameter("gain", (1, 1, 1, x.channels), 1, spread=0.1)

        counts = []
        for epochs in (1, 5):
            shapes.clear()
            self.train(self.model_file("[-1, 1, Watched, []]"), epochs=epochs, multi_scale=0.25)
            counts.append(len(shapes))
        self.assertEqual(*counts)
        self.assertLessEqual({(True, (4, side, side, 32)) for side in (6, 8, 10)}, set(shapes))
        self.assertIn(False, dict(shapes))

    def test_exceptions_come_back_as_they_were(self):
        class Mine(BaseException):
            pass

        @research.block
        def Failing(layer, x, when):
            if {"open": True, "train": x.shape[0] == 4, "val": not layer.training}[when]:
                raise error
            return x

        for when in ("open", "train", "val"):
            error = Mine(when)
            try:
                self.train(self.model_file(f"[-1, 1, Failing, [{when}]]"))
            except Mine as caught:
                self.assertIs(caught, error)
                self.assertEqual(traceback.extract_tb(caught.__traceback__)[-1].name, "Failing")
            else:
                self.fail(when)

    def test_mistakes_are_named(self):
        kept = []

        def keeping(layer, x):
            kept.append(x)
            return kept[0] * 2

        def twice(layer, x):
            return layer.conv("cv", layer.conv("cv", x, 8), 8)

        def changing(layer, x):
            return x + layer.parameter("position", x.shape[1:])

        for function, error, mention in [
            (keeping, InputError, "cannot keep values"),
            (twice, InputError, "two tensors are named model.3.cv.conv.weight"),
            (changing, InputError, "model.3.position"),
            (lambda layer, x: None, TypeError, "must return a graph value"),
            (lambda layer, x: x[0], InputError, r"yaml:8: layer 3 \(Faulty\): its output must be a map"),
            (lambda layer, x, needed: x, TypeError, "needed"),
            (lambda layer, x: layer.module("m", "Faulty", x), InputError, "16 deep"),
            (lambda layer, x: layer.module("m", "Convv", x), InputError, "nearest are Conv"),
        ]:
            research.block(function, name="Faulty")
            with self.subTest(mention), self.assertRaisesRegex(error, mention):
                self.train(self.model_file("[-1, 1, Faulty, []]"))
        for terms, result, error, mention in [
            (["a"], lambda batch: {"b": ops.sum(batch.logits)}, TypeError, r"terms \['a'\]"),
            (["a"], lambda batch: {"a": batch.logits}, InputError, "one number"),
            (["box"], lambda batch: {"box": ops.sum(batch.logits)}, InputError, "already has the term box"),
        ]:
            research.loss(terms=terms, name="Faulty")(result)
            with self.subTest(mention), self.assertRaisesRegex(error, mention):
                self.train(self.model_file(keys="custom_loss: Faulty"))
        with self.assertRaisesRegex(InputError, "built-in"):
            research.block(twice, name="Conv")
        with self.assertRaisesRegex(InputError, "lr0 is already"):
            research.loss(terms=["a"], hyperparameters={"lr0": 1})(Plain)


if __name__ == "__main__":
    unittest.main()
