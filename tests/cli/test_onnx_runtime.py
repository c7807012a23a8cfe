"""ONNX Runtime finds in exported files what `detect` does. Skipped unless it and numpy are installed."""

import ast
import os
import re
import shutil
import struct
import sys
import unittest
from pathlib import Path

from export_models import NEWER_MODULES, TASK_MODELS, YOLO26_TASK_MODELS, WithRandomWeights
from library_model import LIBRARY_MODEL
from test_commands import SMALL_MODEL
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


class OnnxRuntime(WithRandomWeights):
    def setUp(self):
        super().setUp()
        shutil.copytree(STORED, self.folder / "stored")

    def found_in(self, images, flags):
        _, height, width, _ = images.shape
        header = struct.pack("<2s4I2i2H24x", b"BM", 54 + images[0].size, 0, 54, 40, width, height, 1, 24)
        for index, image in enumerate(images):
            (self.folder / f"{index}.bmp").write_bytes(header + image[::-1].tobytes())
        source = f"[0-{len(images) - 1}].bmp"
        return self.result(f"detect --source {source} --img {height} {width} --nosave --device cpu {flags}")["images"]

    def detect(self, images, flags):
        """Rows of image, corners, class and score."""
        found = self.found_in(images, flags)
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
                # With `reg_max: 1`, an untrained model predicts negative sizes. `detect` puts such corners in order.
                corners = numpy.hstack([rows[:, :2] - abs(rows[:, 2:4]) / 2, rows[:, :2] + abs(rows[:, 2:4]) / 2])
                corners = corners.clip(0, [shape[2], shape[1]] * 2)
                best = expected[expected[:, 0] == index]
                self.assertGreater(numpy.ptp(scores.max(1)), 0.01)
                numpy.testing.assert_allclose(sorted(scores.max(1))[:-21:-1], best[:, 6], atol=2e-5)
                for box in best:
                    same_score = numpy.isclose(scores[:, int(box[5])], box[6], atol=2e-5)
                    self.assertLess(abs(corners[same_score] - box[1:5]).max(1).min(), 0.01)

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

    def test_the_newer_families_at_any_shape(self):
        self.assert_same_predictions(self.random_weights(NEWER_MODULES))

    def test_the_library_of_blocks_at_any_shape(self):
        weights = self.random_weights(LIBRARY_MODEL)
        self.assert_same_predictions(weights)
        self.assert_same_predictions(weights, "--opset 20", [(2, 32, 56)])

    def test_blocks_that_the_model_file_defines(self):
        model = (STORED.parents[1] / "examples/own_blocks.yaml").read_text()
        # `randomize` knows a tensor's kind by its name.
        self.assert_same_predictions(self.random_weights(model.replace("gamma", "weight")), shapes=[(2, 48, 64)])

    def test_nms_in_the_file(self):
        images = draw(3, 40, 64)
        for name in ("yolov8-linear-sppf", "stopped"):
            weights = f"--weights stored/0.2.0/{name}.safetensors --conf-thres 0.1 --iou-thres 0.45"
            for flags in ("", "--agnostic-nms"):
                expected = self.detect(images, f"{weights} {flags}")
                self.assertGreater(len(expected), 3)
                rows = self.run_on(self.export(f"{weights} --nms --layout yolov7 {flags}"), images)
                rows[:, 1:5] = rows[:, 1:5].clip(0, [64, 40] * 2)
                numpy.testing.assert_allclose(rows, expected, atol=5e-3)
                # More rows are asked for than the model has.
                padded = self.run_on(self.export(f"{weights} --nms --layout ultralytics --max-det 900 {flags}"), images)
                self.assertEqual(padded.shape, (3, 900, 6))
                for index, rows in enumerate(padded):
                    wanted = expected[expected[:, 0] == index][:, [1, 2, 3, 4, 6, 5]]
                    numpy.testing.assert_allclose(
                        rows[: len(wanted)].clip(0, [64, 40, 64, 40, 1, 9]), wanted, atol=5e-3
                    )
                    self.assertFalse(rows[len(wanted) :].any())
            # Float16 moves weak boxes across the thresholds.
            rows = self.run_on(self.export(f"{weights} --nms --layout yolov7 --half"), images, "f2")
            self.assertAlmostEqual(rows[:, 6].max(), expected[:, 6].max(), delta=0.01)

    def test_ultralytics_finds_the_size_and_layout_that_it_needs(self):
        weights = "--weights stored/0.2.0/stopped.safetensors"
        images = draw(2, 40, 64)
        rows = self.run_on(self.export(weights), images)
        self.assertIn("--layout ultralytics", self.said)
        self.assertIn("--img-size 48x48", self.said)
        session = self.export(f"{weights} --layout ultralytics")
        expected = numpy.dstack([rows[..., :4], rows[..., 4:5] * rows[..., 5:]]).transpose(0, 2, 1)
        numpy.testing.assert_allclose(self.run_on(session, images), expected, atol=1e-4)
        metadata = session.get_modelmeta().custom_metadata_map
        self.assertEqual([metadata[key] for key in ("task", "imgsz", "channels")], ["detect", "[48, 48]", "3"])
        # Only for a batch dimension with a name does Ultralytics pass over `imgsz` in the metadata.
        for flags, batch in (("", None), ("--dynamic-batch", None), ("--dynamic", "batch"), ("--batch 2", 2)):
            session = self.export(f"--weights stored/0.2.0/yolov8-linear-sppf.safetensors --nms {flags}")
            self.assertEqual(session.get_outputs()[0].shape, [batch, 300, 6])
            arguments = ast.literal_eval(session.get_modelmeta().custom_metadata_map["args"])
            self.assertEqual((arguments["nms"], arguments["iou"], arguments["dynamic"]), (True, 0.7, batch == "batch"))

    def test_nms_keeps_what_each_task_adds_to_a_box(self):
        self.assert_rows_have_their_extras(TASK_MODELS, "--conf-thres 0.3 --iou-thres 0.3", "--nms")

    def test_a_file_without_nms_keeps_what_each_task_adds_to_a_box(self):
        self.assert_rows_have_their_extras(YOLO26_TASK_MODELS, "--nms-free", "", "--conf-thres 0")

    def assert_rows_have_their_extras(self, models, flags, export_flags, detect_flags=""):
        images = draw(2, 48, 64)
        for task, width in (("pose", 21), ("obb", 7), ("segment", 14)):
            with self.subTest(task):
                weights = f"{self.random_weights(models[task], task=task)} {flags} --max-det 15"
                session = self.export(f"{weights} {export_flags}")
                outputs = session.run(None, {"images": (images[..., ::-1].transpose(0, 3, 1, 2) / 255).astype("f4")})
                prototypes = [(2, 8, 12, 16)] if task == "segment" else []
                self.assertEqual([output.shape for output in outputs], [(2, 15, width), *prototypes])
                for image, rows in zip(self.found_in(images, f"{weights} {detect_flags}"), outputs[0], strict=True):
                    self.assertTrue(image["boxes"])
                    # `detect` drops a box whose mask is empty.
                    if task != "segment":
                        self.assertEqual(len(image["boxes"]), rows[:, 4].astype(bool).sum())
                    for box in image["boxes"]:
                        row = rows[abs(rows[:, 4] - box["confidence"]).argmin()]
                        numpy.testing.assert_allclose(row[4:6], [box["confidence"], box["class"]], atol=2e-5)
                        if task == "obb":
                            numpy.testing.assert_allclose(row[:2], box["xywhr"][:2], atol=0.01)
                        if task == "pose":
                            points = row[6:].reshape(5, 3).clip(0, [64, 48, 1])
                            numpy.testing.assert_allclose(points, box["keypoints"], atol=0.01)
                if export_flags:
                    self.assert_refused(f"export {weights} --end2end --output other.onnx", task)

    def test_both_heads_of_a_model_that_needs_no_nms(self):
        images = draw(2, 48, 64)
        for reg_max in (1, 5):
            weights = self.random_weights(f"end2end: True\nreg_max: {reg_max}\n{WITH_ATTENTION}")
            self.assert_same_predictions(weights)
            for flags in ("--max-det 30", "--max-det 30 --agnostic-nms"):
                rows = self.run_on(self.export(f"{weights} --nms-free {flags}"), images)
                expected = self.detect(images, f"{weights} --nms-free --conf-thres 0 {flags}").reshape(2, 30, 7)
                numpy.testing.assert_allclose(rows[..., 4], expected[..., 6], atol=2e-5)
                rows[..., :4] = numpy.sort(rows[..., :4].reshape(2, 30, 2, 2), 2).clip(0, [64, 48]).reshape(2, 30, 4)
                # Close scores may swap their places.
                distances = abs(rows[:, :, None, [0, 1, 2, 3, 5, 4]] - expected[:, None, :, 1:]).max(3)
                self.assertLess(distances.min(1).max(), 0.01)
        # An image with fewer predictions than that gets rows with a score of 0.
        rows = self.run_on(self.export(f"{weights} --nms-free --half"), draw(1, 32, 32), "f2")
        self.assertEqual((rows.shape, numpy.count_nonzero(rows[..., 4])), ((1, 300, 6), 3 * (64 + 16)))

    def with_added_classes(self, weights, names, task="detect"):
        """The flag for those weights with a side branch, which has learnt the shapes under other names."""
        data = self.folder / self.dataset(task)
        data.with_name("new.yaml").write_text(re.sub(r"(?m)^(nc|names):.*(\n +.*)*", "", data.read_text()) + names)
        line = f"train {weights} --add-classes --data {data.with_name('new.yaml')} --img 48 --epochs 1 --noplots"
        return f"--weights {self.result(f'{line} --device cpu')['save_dir']}/weights/last.safetensors"

    def test_side_branches_give_the_outputs_of_one_head(self):
        weights = self.with_added_classes("--weights stored/0.2.0/stopped.safetensors", "names: [a, circle, b]")
        self.assert_same_predictions(self.with_added_classes(weights, "names: [c, a, d]"))

        images = draw(2, 48, 64)
        weights = self.random_weights(TASK_MODELS["segment"], task="segment")
        pixels = {"images": (images[..., ::-1].transpose(0, 3, 1, 2) / 255).astype("f4")}
        old_rows, old_prototypes = self.export(weights).run(None, pixels)
        weights = self.with_added_classes(weights, "names: [a, b, c]", "segment")
        rows, prototypes = self.export(weights).run(None, pixels)
        old, new = numpy.split(rows, 2, axis=2)
        # 4 for the box, 3 + 3 classes, and 8 + 8 coefficients.
        numpy.testing.assert_allclose(old[:, numpy.r_[:7, 10:18]], old_rows, atol=1e-4)
        numpy.testing.assert_allclose(prototypes[:, :8], old_prototypes, atol=1e-4)
        self.assertFalse(old[:, numpy.r_[7:10, 18:26]].any() or new[:, numpy.r_[4:7, 10:18]].any())
        self.assertTrue(new[:, numpy.r_[7:10, 18:26]].all())
        self.assertEqual(prototypes.shape[1], 16)
        self.assertEqual(self.run_on(self.export(f"{weights} --nms"), images).shape, (2, 300, 22))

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
