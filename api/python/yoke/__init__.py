"""Trains, scores, exports and runs YOLO models, with Ultralytics' names and without PyTorch.

from yoke import YOLO

model = YOLO("yolo11n.pt")
model.train(data="data.yaml", epochs=50, imgsz=640)
print(model.val().box.map)
for result in model("photo.jpg"):
    print(result.boxes.xyxy, result.boxes.conf, result.boxes.cls)
model.export(format="onnx")
"""

import _yoke_launcher

from . import _core
from ._arrays import OBB, Array, Boxes, Keypoints, Masks, Probs
from ._callbacks import Exporter, Predictor, Trainer, Validator
from ._errors import Error, InputError, Stopped
from ._metrics import ConfusionMatrix, Metric, Metrics
from ._model import YOLO
from ._plugins import load_plugin
from ._results import Results

__all__ = [
    "Array",
    "Boxes",
    "ConfusionMatrix",
    "Error",
    "Exporter",
    "InputError",
    "Keypoints",
    "Masks",
    "Metric",
    "Metrics",
    "OBB",
    "Predictor",
    "Probs",
    "Results",
    "Stopped",
    "Trainer",
    "Validator",
    "YOLO",
    "load_plugin",
]
__version__ = _core.version()

_yoke_launcher.prepare_environment()
