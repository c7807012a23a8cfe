"""ONNX Runtime, TensorBoard and pycocotools read what yoke writes. Skipped unless they are installed."""

import json
import sys
import unittest

from test_commands import TRAIN
from test_results import EVERY_OP, WEIGHTS, WithWeights

try:
    import cv2
    import numpy
    import onnx
    import onnxruntime
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
except ImportError as error:
    print(f"Skipped: {error}; see docs/development.md.")
    sys.exit(77)


class OtherTools(WithWeights):
    def test_onnx_runtime_finds_what_detect_does(self):
        for flags, tolerance in (("", 2e-3), ("--opset 20", 2e-3), ("--agnostic-nms", 2e-3), ("--half", 0.1)):
            path = self.folder / self.result(f"export {WEIGHTS} --nms --conf 0.1 {flags}")["output"]
            onnx.checker.check_model(path, full_check=True)
            session = onnxruntime.InferenceSession(path)
            for height, width in ((48, 48), (40, 64)):
                images = numpy.stack([cv2.resize(cv2.imread(str(one)), (width, height)) for one in self.images])
                for index, image in enumerate(images):
                    cv2.imwrite(str(self.folder / f"{index}.png"), image)
                found = self.detect(
                    f"--source *.png --img {height} {width} --conf 0.1 --nosave {'--agn' * ('agn' in flags)}"
                )
                expected = [
                    [index, *box["xyxy"], box["class"], box["confidence"]]
                    for index, image in enumerate(found["images"])
                    for box in image["boxes"]
                ]
                pixels = images[..., ::-1].transpose(0, 3, 1, 2) / 255
                (rows,) = session.run(None, {"images": pixels.astype("f2" if "half" in flags else "f4")})
                rows[:, 1:5] = rows[:, 1:5].clip(0, [width, height] * 2)
                self.assertGreater(len(expected), 3)
                if "half" in flags:
                    # Rounding moves weak boxes across the thresholds.
                    best = numpy.array(expected)[:, 6].argmax()
                    rows, expected = rows[rows[:, 6].argmax()], expected[best]
                numpy.testing.assert_allclose(rows, expected, atol=tolerance)

    def test_onnx_runtime_agrees_on_every_op(self):
        (self.folder / "every.yaml").write_text(EVERY_OP)
        image = cv2.resize(cv2.imread(str(self.images[0])), (56, 32))
        cv2.imwrite(str(self.folder / "image.png"), image)
        pixels = numpy.stack([image[::-1], image])[..., ::-1].transpose(0, 3, 1, 2).astype("f4") / 255
        trained = self.result(f"{TRAIN} --cfg every.yaml --hyp hyp.yaml --epochs 4 --noplots")
        weights = f"--weights {trained['save_dir']}/weights/last.safetensors"
        (found,) = self.detect(f"{weights} --source image.png --img 32 56 --conf 0 --iou 1 --nosave")["images"]
        expected = [box["confidence"] for box in found["boxes"]]
        self.assertGreater(expected[0], 2 * expected[-1])
        for opset in (12, 13, 18):
            path = self.folder / self.result(f"export {weights} --opset {opset}")["output"]
            onnx.checker.check_model(path, full_check=True)
            rows = onnxruntime.InferenceSession(path).run(None, {"images": pixels})[0][1]
            numpy.testing.assert_allclose(sorted(rows[:, 4] * rows[:, 5:].max(1))[::-1], expected, atol=1e-5)

    def test_tensorboard_reads_the_events(self):
        events = EventAccumulator(str(self.folder / "runs/train/exp")).Reload()
        self.assertEqual([event.step for event in events.Scalars("metrics/mAP_0.5")], list(range(40)))
        self.assertIn("confusion_matrix", events.Tags()["images"])

    def test_pycocotools_agrees_on_crowds_areas_and_ids(self):
        random = numpy.random.default_rng(0)
        truth = {"images": [], "annotations": [], "categories": [{"id": 5 + 2 * i, "name": str(i)} for i in range(3)]}
        for index, path in enumerate(sorted((self.folder / "shapes/images/train").iterdir())):
            truth["images"].append({"id": 999 - index, "file_name": path.name, "width": 48, "height": 48})
            for line in (self.folder / f"shapes/labels/train/{path.stem}.txt").read_text().splitlines():
                kind, x, y, width, height = map(float, line.split())
                box = [48 * (x - width / 2), 48 * (y - height / 2), 48 * width, 48 * height]
                truth["annotations"].append(
                    {"id": len(truth["annotations"]) + 1, "image_id": 999 - index, "category_id": 5 + 2 * int(kind),
                     "bbox": box, "area": random.uniform(0, 110) ** 2, "iscrowd": int(random.random() < 0.2)}
                )  # fmt: skip
        (self.folder / "shapes/truth.json").write_text(json.dumps(truth))
        (self.folder / "shapes/data.yaml").write_text("val: images/train\nval_json: truth.json\nnc: 3\n")
        result = self.val("--coco-metrics --save-json --noplots")
        labels = COCO(self.folder / "shapes/truth.json")
        scorer = COCOeval(labels, labels.loadRes(f"{self.folder}/{result['save_dir']}/best_predictions.json"), "bbox")
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
        self.assertGreater(min(scorer.stats), 0)
        numpy.testing.assert_allclose(result["coco"], scorer.stats, atol=1e-9)


if __name__ == "__main__":
    unittest.main(buffer=True)
