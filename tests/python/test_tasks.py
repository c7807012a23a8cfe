"""Trains, scores, runs and exports a small model of each task, and compares each step with the command."""

import os
import unittest
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from support import BRIEFLY, PackageTest, command, make_shapes
from yoke import YOLO

MODEL = """\
nc: 3
dialect: ultralytics
backbone:
  - [-1, 1, Conv, [8, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
head:
  - {}
"""


class Tasks(PackageTest):
    def follow_the_command(self, task, head, **predicting):
        """Returns the scores and the results, and then the command's JSON for each."""
        make_shapes("data", task)
        Path("model.yaml").write_text(MODEL.format(head))
        data = "data" if task == "classify" else "data/data.yaml"
        training = {**BRIEFLY, "data": data, "lr0": 0.004, "optimizer": "AdamW", "seed": 3}
        model = YOLO("model.yaml").to("cpu")
        trained = model.train(**training)
        self.assertEqual((model.task, trained.save_dir), (task, Path("runs", task, "train")))
        theirs = Path(command("train", model="model.yaml", **training)["save_dir"])
        for name in ("weights/best.safetensors", "weights/last.safetensors", "results.csv"):
            self.assertTrue((trained.save_dir / name).read_bytes() == (theirs / name).read_bytes(), name)
        weights = {"model": theirs / "weights/best.safetensors", "device": "cpu"}
        exported = command("export", format="onnx", **weights)["output"]
        self.assertTrue(Path(model.export(format="onnx")).read_bytes() == Path(exported).read_bytes())

        # Its sides differ, so that the network's input is scaled and padded.
        Image.open(next(Path("data").rglob("*.png"))).resize((90, 50)).save("wide.png")
        saving = {"save": True, "save_txt": True, "save_conf": True}
        found = command("predict", source="wide.png", **weights, **saving, **predicting)
        (result,) = model("wide.png", **predicting)
        self.assertGreater(len(result), 0)
        saved = Path(found["save_dir"])
        drawn = np.asarray(Image.open(saved / "wide.png"))[..., ::-1]
        self.assertLess(np.mean(result.plot() != drawn), 0.01)
        lines = [
            Path(path).read_text().split() for path in (result.save_txt("own.txt", True), saved / "labels/wide.txt")
        ]
        if task == "classify":
            self.assertEqual(*lines)
        else:
            assert_allclose(*(np.array(words, float) for words in lines), atol=1e-4)
        scored = command("val", plots=False, **weights)
        return model.val(plots=False), result, scored, found["images"][0]

    def test_detect(self):
        _, result, _, found = self.follow_the_command("detect", "[[2], 1, Detect, [nc]]", conf=0.0001, max_det=3)
        assert_allclose(result.boxes.xyxy, [box["xyxy"] for box in found["boxes"]], atol=1e-3)
        self.assertEqual([result.masks, result.keypoints, result.obb, result.probs], [None] * 4)

    def test_segment(self):
        head = "[[2], 1, Segment, [nc, 8, 16]]"
        metrics, result, scored, _ = self.follow_the_command("segment", head, conf=0.0001, max_det=30)
        self.assertEqual(metrics.seg.mr, scored["mask"]["recall"])
        self.assertIn("metrics/mAP50-95(M)", metrics.results_dict)
        self.assertEqual(result.masks.shape, (len(result), 32, 48))
        (fine,) = YOLO("runs/segment/train/weights/best.pt")("wide.png", conf=0.0001, retina_masks=True)
        self.assertEqual(fine.masks.shape[1:], (50, 90))
        for mask, polygon in zip(fine.masks.data, fine.masks.xy, strict=True):
            rows, columns = mask.nonzero()
            extent = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            assert_allclose([*polygon.min(axis=0), *polygon.max(axis=0)], extent, atol=1)

    def test_pose(self):
        head = "[[2], 1, Pose, [nc, [4, 3]]]"
        metrics, result, scored, found = self.follow_the_command("pose", head, conf=0.0001, max_det=3)
        self.assertEqual(metrics.pose.mr, scored["pose"]["recall"])
        assert_allclose(result.keypoints.data, [box["keypoints"] for box in found["boxes"]], atol=1e-3)
        (nothing,) = YOLO("runs/pose/train/weights/best.pt")("wide.png", conf=1)
        self.assertEqual(nothing.keypoints.xy.shape, (0, result.keypoints.shape[1], 2))

    def test_obb(self):
        _, result, _, found = self.follow_the_command("obb", "[[2], 1, OBB, [nc, 1]]", conf=0.0001, max_det=3)
        assert_allclose(result.obb.xywhr, [box["xywhr"] for box in found["boxes"]], atol=1e-3)
        assert_allclose(result.obb.xyxy, [box["xyxy"] for box in found["boxes"]], atol=1e-3)
        (nothing,) = YOLO("runs/obb/train/weights/best.pt")("wide.png", conf=1)
        self.assertEqual((nothing.boxes, nothing.obb.xyxyxyxy.shape), (None, (0, 4, 2)))

    def test_classify(self):
        metrics, result, scored, found = self.follow_the_command("classify", "[-1, 1, Classify, [nc]]")
        self.assertEqual((metrics.top1, metrics.top5), (scored["top1"], 1))
        self.assertEqual(result.probs.top5, [entry["class"] for entry in found["classes"]])
        assert_allclose(result.probs.top5conf, [entry["confidence"] for entry in found["classes"]], atol=1e-6)
        # The probabilities are whole, however few classes are reported.
        (brief,) = YOLO("runs/classify/train/weights/best.pt").to("cpu")("wide.png", max_det=1)
        assert_array_equal(brief.probs.data, result.probs.data)
        self.assertEqual(metrics.confusion_matrix.matrix.sum(), sum(len(files) for *_, files in os.walk("data/val")))


if __name__ == "__main__":
    unittest.main()
