"""The families' own packages, OpenVINO and OpenCV find in exported files what `detect` does.

It is skipped without the package `ultralytics`. $YOKE_YOLOV5 and $YOKE_YOLOV7 name checkouts, with colons between
several.
"""

import importlib.util
import json
import os
import subprocess
import sys
import unittest
from pathlib import Path

from export_models import EVERY_MODULE, NEWER_MODULES, TASK_MODELS, YOLO26_TASK_MODELS, WithRandomWeights

if not importlib.util.find_spec("ultralytics"):
    print("Skipped: ultralytics is not installed; see docs/development.md.")
    sys.exit(77)

import cv2
import numpy

SIZE = 96
IOU, MOST = 0.6, 10
FINE_TUNE = """
import sys
from ultralytics import YOLO
for weights, data in zip(sys.argv[1::2], sys.argv[2::2]):
    model = YOLO(weights)
    model.val(data=data, imgsz=64, plots=False, workers=0)
    model.train(data=data, imgsz=64, epochs=1, batch=4, plots=False, workers=0, name=weights + "-tuned")
    print("Tuned", model.trainer.best)
"""
FUSE = """
import sys, torch
from ultralytics import YOLO
torch.save({"model": YOLO(sys.argv[1]).model.fuse()}, sys.argv[2])
"""


def checkouts(variable):
    return [path for path in os.environ.get(variable, "").split(":") if path]


class PythonPackages(WithRandomWeights):
    def setUp(self):
        super().setUp()
        self.result(f"shapes --output larger --train-images 32 --val-images 3 --img {SIZE}")
        self.images = sorted(map(str, (self.folder / "larger/images/val").iterdir()))
        # A resized image with odd padding, which each family maps back in its own way. It pads to 64 at any stride.
        self.uneven = str(self.folder / "uneven.png")
        cv2.imwrite(self.uneven, cv2.resize(cv2.imread(self.images[0]), (150, 92)))
        self.requests, self.expected = [], []

    def python(self, *words, **variables):
        environment = {
            **os.environ,
            **{"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(self.folder)},
            **{"PYTHONDONTWRITEBYTECODE": "1", **variables},
        }
        run = subprocess.run([sys.executable, *words], cwd=self.folder, env=environment, capture_output=True, text=True)
        self.assertEqual(run.returncode, 0, run.stdout + run.stderr)
        return run.stdout

    def trained(self, model):
        flags = f"--data larger/data.yaml --img {SIZE} --batch-size 4 --epochs 12 --noplots --device cpu"
        return f"--weights {self.result(f'train --cfg {model} {flags}')['save_dir']}/weights/last.safetensors"

    def add_exports(self, weights, exports, size=SIZE):
        """`exports` has each file's flags, by its name. With no `size`, the package must find it in the file."""
        is_nms_free = "--nms-free" in weights
        thresholds = f"--conf-thres 0.001 --max-det {MOST}" + ("" if is_nms_free else f" --iou-thres {IOU}")
        images = [*self.images, self.uneven]
        found = self.result(f"detect {weights} --source {' '.join(images)} --img {SIZE} {thresholds} --nosave")[
            "images"
        ]
        for name, flags in exports.items():
            source = weights.replace("--nms-free", "") if name.endswith(".pt") else weights
            self.result(f"export {source} --output {name} {flags} {thresholds if '--nms' in flags else ''}")
            # With a fixed size, a package pads an image to the square. Classifiers' resizing differs by rounding.
            is_alike = "boxes" in found[0] and (name.endswith(".pt") or "--dynamic" in flags.split())
            request = {"weights": name, "images": images if is_alike else self.images, "size": size}
            self.requests.append({**request, "confidence": 0.001, "iou": IOU, "most": MOST})
            self.requests[-1] |= {"nms": False} if is_nms_free else {}
            self.expected.append(found if is_alike else found[:-1])

    def assert_same_in(self, package, **variables):
        (self.folder / "requests.json").write_text(json.dumps(self.requests))
        self.python(
            Path(__file__).resolve().with_name("in_package.py"), package, "requests.json", "answers.json", **variables
        )
        answers = json.loads((self.folder / "answers.json").read_text())
        for request, expected, answer in zip(self.requests, self.expected, answers, strict=True):
            with self.subTest(package=package, weights=request["weights"]):
                self.assertEqual(answer.get("differences", []), [])
                for ours, theirs in zip(expected, answer["images"], strict=True):
                    self.assert_same_objects(ours, theirs, answer["names"])

    def assert_same_objects(self, ours, theirs, names):
        for entry in ours.get("classes", []):
            self.assertAlmostEqual(entry["confidence"], theirs[entry["class"]], delta=1e-4)
        if "classes" in ours:
            return
        self.assertEqual(len(ours["boxes"]), len(theirs))
        self.assertTrue(theirs)
        for box in ours["boxes"]:
            key = "xywhr" if "xywhr" in box else "xyxy"
            # Boxes that are cut to the image can be the same for several classes.
            rivals = [other for other in theirs if names[other["class"]] == box["name"]]
            rivals = [other for other in rivals if abs(other["confidence"] - box["confidence"]) < 1e-4]
            nearest = min(rivals, key=lambda other: abs(numpy.subtract(other[key], box[key])).max())
            numpy.testing.assert_allclose(nearest[key], box[key], atol=0.1)
            if "keypoints" in box:
                numpy.testing.assert_allclose(nearest["keypoints"], box["keypoints"], atol=0.1)

    def test_ultralytics(self):
        exports = {"11.pt": "", "11.onnx": "", "fixed.onnx": f"--img {SIZE}", "nms.onnx": "--nms"}
        self.add_exports(self.trained("yolo11n"), {**exports, "batches.onnx": "--dynamic-batch"}, size=None)
        self.add_exports(self.random_weights(EVERY_MODULE["ultralytics"]), {"every.pt": "", "every.onnx": "--dynamic"})
        grey = self.random_weights("ch: 1\n" + TASK_MODELS["obb"].replace("OBB, [nc, 1]", "Detect, [nc]"))
        self.add_exports(grey, {"grey.pt": "", "grey.onnx": "--dynamic"})
        layout = f"--layout ultralytics --img {SIZE}"
        self.add_exports(self.random_weights(EVERY_MODULE["yolov5"]), {"5.onnx": layout, "5n.onnx": f"{layout} --nms"})
        self.assert_same_in("ultralytics", ULTRALYTICS_SAFE_LOAD="1")

    def test_the_newer_families_in_ultralytics(self):
        self.add_exports(self.random_weights(NEWER_MODULES), {"newer.pt": "", "newer.onnx": "--dynamic"})
        self.assert_same_in("ultralytics", ULTRALYTICS_SAFE_LOAD="1")
        self.python("-c", FUSE, "newer.pt", "fused.pt")
        line = f"--source {self.images[0]} --conf-thres 0.001 --max-det {MOST} --img {SIZE} --nosave"
        plain, fused = (self.result(f"detect --weights {name}.pt {line}")["images"][0] for name in ("newer", "fused"))
        self.assert_same_objects(plain, fused["boxes"], ["0", "1", "2"])

    def test_both_heads_in_ultralytics(self):
        plain = TASK_MODELS["obb"].replace("OBB, [nc, 1]", "Detect, [nc]")
        models = {"26": "end2end: True\nreg_max: 1\n" + plain, "10": plain.replace("Detect", "v10Detect")}
        for name, model in models.items():
            weights = self.random_weights(model)
            self.add_exports(weights, {f"{name}.pt": "", f"{name}.onnx": "--dynamic", f"{name}n.onnx": "--nms"})
            self.add_exports(f"{weights} --nms-free", {f"{name}f.pt": "", f"{name}f.onnx": "--dynamic"})
        self.assert_same_in("ultralytics", ULTRALYTICS_SAFE_LOAD="1")
        data = str(self.folder / self.dataset("detect"))
        said = self.python("-c", FINE_TUNE, "26.pt", data, "10.pt", data)
        self.assertEqual((said.count("Tuned"), said.count("Transferred")), (2, 2))
        self.assertNotRegex(said, r"Transferred (\d+)/(?!\1 )")

    def test_each_task_in_ultralytics(self):
        self.assert_tasks_work_in_ultralytics(TASK_MODELS)

    def test_the_tasks_of_yolo26_in_ultralytics(self):
        self.assert_tasks_work_in_ultralytics(YOLO26_TASK_MODELS)

    def assert_tasks_work_in_ultralytics(self, models):
        tuned = []
        for task, model in models.items():
            exports = {f"{task}.pt": "", f"{task}.onnx": f"--img {SIZE}"}
            exports |= {} if task == "classify" else {f"{task}-nms.onnx": "--nms --dynamic"}
            self.add_exports(self.random_weights(model, task=task), exports)
            tuned += [f"{task}.pt", str(self.folder / self.dataset(task))]
        self.assert_same_in("ultralytics", ULTRALYTICS_SAFE_LOAD="1")
        said = self.python("-c", FINE_TUNE, *tuned)
        self.assertEqual((said.count("Tuned"), said.count("Transferred")), (len(models), len(models)))
        self.assertNotRegex(said, r"Transferred (\d+)/(?!\1 )")

    def assert_same_in_checkouts(self, variable):
        for checkout in checkouts(variable):
            # Before PyTorch 2.6, which YOLOv5 7.0 and YOLOv7 were written for, that was the default.
            self.assert_same_in(checkout, TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="1")

    @unittest.skipUnless(checkouts("YOKE_YOLOV5"), "needs $YOKE_YOLOV5")
    def test_yolov5(self):
        self.add_exports(self.trained("yolov5n"), {"5.pt": "", "5.onnx": ""})
        self.add_exports(self.random_weights(EVERY_MODULE["yolov5"]), {"every.pt": ""})
        self.assert_same_in_checkouts("YOKE_YOLOV5")

    @unittest.skipUnless(checkouts("YOKE_YOLOV7"), "needs $YOKE_YOLOV7")
    def test_yolov7(self):
        self.add_exports(self.trained("yolov7-tiny"), {"7.pt": ""})
        self.add_exports(self.random_weights(EVERY_MODULE["yolov7"]), {"every.pt": ""})
        self.assert_same_in_checkouts("YOKE_YOLOV7")

    @unittest.skipUnless(importlib.util.find_spec("openvino"), "needs openvino")
    def test_openvino_and_opencv_agree_with_onnx_runtime(self):
        import onnxruntime
        import openvino

        image = cv2.dnn.blobFromImage(cv2.imread(self.images[0]), 1 / 255, swapRB=True)
        for task, model in [
            *TASK_MODELS.items(),
            *YOLO26_TASK_MODELS.items(),
            ("detect", EVERY_MODULE["ultralytics"]),
            ("detect", NEWER_MODULES),
            ("detect", EVERY_MODULE["yolov7"]),
        ]:
            weights = self.random_weights(model, task=task)
            for flags in (f"--img {SIZE}", "", "--nms --conf-thres 0.01")[: 2 if task == "classify" else 3]:
                path = str(self.folder / self.result(f"export {weights} --output model.onnx {flags}")["output"])
                session = onnxruntime.InferenceSession(path)
                expected = session.run(None, {"images": image})
                compiled = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
                results = {"OpenVINO": compiled(image).to_tuple()}
                if "--img" in flags or int(cv2.__version__.split(".")[0]) >= 5:
                    network = cv2.dnn.readNetFromONNX(path)
                    network.setInput(image)
                    results["OpenCV"] = network.forward([output.name for output in session.get_outputs()])
                for runtime, outputs in results.items():
                    with self.subTest(runtime, task=task, flags=flags):
                        for found, wanted in zip(outputs, expected, strict=True):
                            self.assertGreater(numpy.ptp(wanted), 0)
                            # Boxes of nearly the same score may swap places.
                            order = (lambda rows: numpy.sort(rows, -2)) if "--nms" in flags else numpy.asarray
                            numpy.testing.assert_allclose(order(found), order(wanted), atol=0.01)


if __name__ == "__main__":
    unittest.main()
