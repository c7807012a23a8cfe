"""ONNX Runtime finds in exported files what `detect` does. Skipped unless it and numpy are installed."""

import json
import os
import shutil
import struct
import sys
import unittest
from pathlib import Path

from formats import read_safetensors_header
from test_commands import SMALL_MODEL, TRAIN, CommandTest
from test_results import EVERY_OP

try:
    import numpy
    import onnxruntime
except ImportError as error:
    print(f"Skipped: {error}; see docs/development.md.")
    sys.exit(77)

STORED = Path(__file__).resolve().parent.parent / "formats"
WITH_ATTENTION = """\
nc: 3
backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, C3k2, [16, True]]
  - [-1, 1, Conv, [128, 3, 4]]
  - [-1, 1, C2PSA, [128]]
head:
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[4, 3], 1, Detect, [nc]]
"""


def draw(count, height, width):
    """BGR images, each of a square and a triangle on noise."""
    random = numpy.random.default_rng(0)
    images = random.integers(60, 100, (count, height, width, 3), dtype="u1")
    for index, image in enumerate(images):
        image[2 + index : 16 + index, 3:17] = (240, 200, 40)
        for row in range(16):
            image[height - 19 + row, width - 14 - index - row // 2 : width - 13 - index + row // 2] = (30, 220, 250)
    return images


class OnnxRuntime(CommandTest):
    def setUp(self):
        super().setUp()
        shutil.copytree(STORED, self.folder / "stored")

    def detect(self, images, flags):
        """Rows of image, corners, class and score."""
        _, height, width, _ = images.shape
        header = struct.pack("<2s4I2i2H24x", b"BM", 54 + images[0].size, 0, 54, 40, width, height, 1, 24)
        for index, image in enumerate(images):
            (self.folder / f"{index}.bmp").write_bytes(header + image[::-1].tobytes())
        source = f"[0-{len(images) - 1}].bmp"
        found = self.result(f"detect --source {source} --img {height} {width} --nosave --device cpu {flags}")["images"]
        rows = [[i, *b["xyxy"], b["class"], b["confidence"]] for i, image in enumerate(found) for b in image["boxes"]]
        return numpy.array(rows)

    def export(self, flags):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        path = self.folder / self.result(f"export --output model.onnx {flags}")["output"]
        return onnxruntime.InferenceSession(path, options)

    def run_on(self, session, images, dtype="f4"):
        return session.run(None, {"images": (images[..., ::-1].transpose(0, 3, 1, 2) / 255).astype(dtype)})[0]

    def assert_same_predictions(self, weights, flags="", shapes=((1, 48, 48), (3, 40, 64))):
        session = self.export(f"{weights} {flags}")
        for shape in shapes:
            images = draw(*shape)
            expected = self.detect(images, f"{weights} --conf-thres 0 --iou-thres 1 --max-det 20")
            self.assertEqual(len(expected), 20 * len(images))
            for index, rows in enumerate(self.run_on(session, images)):
                # An anchor-free model has a column for each point, and no objectness.
                is_anchor_free = session.get_outputs()[0].shape[1] in (7, 68)
                rows = rows.T if is_anchor_free else rows
                scores = rows[:, 4:] if is_anchor_free else rows[:, 4:5] * rows[:, 5:]
                corners = numpy.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2])
                corners = corners.clip(0, [shape[2], shape[1]] * 2)
                best = expected[expected[:, 0] == index]
                self.assertGreater(numpy.ptp(scores.max(1)), 0.01)
                numpy.testing.assert_allclose(sorted(scores.max(1))[:-21:-1], best[:, 6], atol=2e-5)
                for box in best:
                    same_score = numpy.isclose(scores[:, int(box[5])], box[6], atol=2e-5)
                    self.assertLess(abs(corners[same_score] - box[1:5]).max(1).min(), 0.01)

    def random_weights(self, model, flags=""):
        """A state dict whose every tensor matters, as those of a briefly trained model do not."""
        (self.folder / "small.yaml").write_text(model)
        folder = self.result(f"{TRAIN} --epochs 1 --noplots {flags}")["save_dir"]
        random = numpy.random.default_rng(0)
        header, data = {}, b""
        for name, entry in read_safetensors_header(self.folder / folder / "weights/last.safetensors").items():
            if not name.endswith(("weight", "bias", "mean", "var", "implicit")) or ".dfl." in name:
                continue
            shape = entry["shape"]
            values = random.uniform(-1, 1, shape)
            values = values * (3 / values[0].size) ** 0.5 if len(shape) > 1 else values / 4
            values += name.endswith("var") or (len(shape) == 1 and name.endswith("weight"))
            header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [len(data), len(data) + 4 * values.size]}
            data += values.astype("<f4").tobytes()
        text = json.dumps(header).encode()
        (self.folder / "random.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
        return f"--weights random.safetensors --cfg small.yaml {flags}"

    def test_each_kind_of_head_at_any_shape(self):
        for name in ("0.2.0/yolov8-linear-sppf.safetensors", "0.2.0/darknet.safetensors", "pytorch/whole.pt"):
            with self.subTest(name):
                self.assert_same_predictions(f"--weights stored/{name}")

    def test_a_fixed_shape(self):
        weights = "--weights stored/0.2.0/attention.safetensors"
        self.assert_same_predictions(weights, "--img 40 64 --batch-size 2", [(2, 40, 64)])
        self.assert_same_predictions(weights, "--img 40 64 --dynamic-batch", [(1, 40, 64), (4, 40, 64)])

    def test_every_op_in_each_opset_that_differs(self):
        weights = self.random_weights(EVERY_OP)
        for opset in (12, 13, 18, 20):
            self.assert_same_predictions(weights, f"--opset {opset}", [(3, 32, 56)])
        self.assert_same_predictions(self.random_weights(WITH_ATTENTION))

    def test_nms_in_the_file(self):
        images = draw(3, 40, 64)
        for name in ("yolov8-linear-sppf", "stopped"):
            weights = f"--weights stored/0.2.0/{name}.safetensors --conf-thres 0.1"
            for flags in ("", "--agnostic-nms"):
                expected = self.detect(images, f"{weights} {flags}")
                self.assertGreater(len(expected), 3)
                rows = self.run_on(self.export(f"{weights} --nms {flags}"), images)
                rows[:, 1:5] = rows[:, 1:5].clip(0, [64, 40] * 2)
                numpy.testing.assert_allclose(rows, expected, atol=5e-3)
            # Float16 moves weak boxes across the thresholds.
            rows = self.run_on(self.export(f"{weights} --nms --half"), images, "f2")
            self.assertAlmostEqual(rows[:, 6].max(), expected[:, 6].max(), delta=0.01)

    def test_a_block_that_spells_out_sizes_is_right_or_refused(self):
        plugin = f"--plugin {os.environ['FAULTY_PLUGIN']}"
        weights = self.random_weights(SMALL_MODEL.replace("SP, [5]", "SpelledOut, []"), plugin)
        self.assert_refused(f"export {weights}", "model.4", "--img-size")
        self.assert_same_predictions(weights, "--img 40 64 --dynamic-batch", [(1, 40, 64), (4, 40, 64)])
        self.assert_same_predictions(weights, "--img 40 64 --batch-size 3", [(3, 40, 64)])

    def test_the_ops_for_composing_at_any_shape(self):
        plugin = f"--plugin {os.environ['FAULTY_PLUGIN']}"
        weights = self.random_weights(SMALL_MODEL.replace("SP, [5]", "Composed, []"), plugin)
        self.assert_same_predictions(weights)
        self.assert_same_predictions(weights, "--opset 20", [(2, 32, 56)])
        self.assert_refused(f"export {weights} --half --output half.onnx", "--half", "indices")


if __name__ == "__main__":
    unittest.main()
