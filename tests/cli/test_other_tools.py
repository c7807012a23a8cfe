"""ONNX's checker, TensorBoard and pycocotools read what yoke writes. Skipped unless they are installed."""

import json
import sys
import unittest

from test_commands import TRAIN
from test_results import EVERY_OP, WithWeights

try:
    import numpy
    import onnx
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
except ImportError as error:
    print(f"Skipped: {error}; see docs/development.md.")
    sys.exit(77)


class OtherTools(WithWeights):
    def test_onnxs_checker_accepts_every_op(self):
        (self.folder / "every.yaml").write_text(EVERY_OP)
        trained = self.result(f"{TRAIN} --cfg every.yaml --epochs 1 --noplots")
        for flags in ("--opset 12", "--opset 13 --nms", "--opset 18 --half", "--opset 20 --nms --half"):
            output = self.result(f"export --weights {trained['save_dir']}/weights/last.safetensors {flags}")["output"]
            onnx.checker.check_model(self.folder / output, full_check=True)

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
