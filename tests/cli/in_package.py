"""Runs exported files in a family's own package, for test_python_packages.py.

    python in_package.py ultralytics|CHECKOUT REQUESTS.json ANSWERS.json

Each package needs a process of its own, since YOLOv5 and YOLOv7 both call their modules `models` and `utils`.
"""

import copy
import json
import sys
from pathlib import Path

import cv2
import torch

# yoke writes these classes in place of their equals.
STAND_INS = {"ModuleList": "Sequential", "DWConv": "Conv", "ResX": "Res", "NonDynamicallyQuantizableLinear": "Linear"}


def differences(loaded, rebuilt):
    """How the pickled model differs from the one that the package builds from its model file, as it does to train."""
    found = []
    ours, theirs = (dict(model.named_modules(remove_duplicate=False)) for model in (loaded, rebuilt))
    for path in sorted(ours.keys() | theirs.keys()):
        classes = [type(modules.get(path)).__name__ for modules in (ours, theirs)]
        if len({STAND_INS.get(name, name) for name in classes}) > 1:
            found.append(f"{path} is {classes[0]}, not {classes[1]}")
            continue
        for name, value in vars(ours[path]).items():
            other = vars(theirs[path]).get(name, value)
            is_plain = isinstance(value, bool | int | float | str | tuple) or name in ("f", "kpt_shape")
            if is_plain and name not in ("training", "inplace", "type") and value != other:
                found.append(f"{path}.{name} is {value}, not {other}")
    shapes = [{(name, value.shape) for name, value in model.state_dict().items()} for model in (loaded, rebuilt)]
    return found + sorted(map(str, shapes[0] ^ shapes[1]))


def in_ultralytics(weights, images, size, confidence, iou, most, **settings):
    from ultralytics import YOLO

    model = YOLO(weights)
    answer = {"task": model.task, "images": []}
    if weights.endswith(".pt"):
        definition = copy.deepcopy(model.model.yaml)
        rebuilt = type(model.model)(definition, ch=definition["channels"], verbose=False)
        answer["differences"] = differences(model.model, rebuilt)
    for image in images:
        settings |= {"imgsz": size} if size else {}
        (result,) = model(image, conf=confidence, iou=iou, max_det=most, verbose=False, **settings)
        answer["names"] = list(result.names.values())
        if result.probs is not None:
            answer["images"].append(result.probs.data.tolist())
            continue
        boxes = result.boxes if result.obb is None else result.obb
        found = [{"class": int(row[-1]), "confidence": row[-2]} for row in boxes.data.tolist()]
        for index, box in enumerate(found):
            box["xyxy" if result.obb is None else "xywhr"] = boxes.data[index, :-2].tolist()
            if result.obb is None:
                # With `reg_max: 1`, an untrained model predicts negative sizes. yoke puts such corners in order.
                box["xyxy"] = boxes.xyxy[index].view(2, 2).sort(0).values.flatten().tolist()
            if result.keypoints is not None:
                box["keypoints"] = result.keypoints.data[index].tolist()
            if result.masks is not None:
                box["polygon"] = result.masks.xy[index].tolist()
        answer["images"].append(found)
    return answer


def in_checkout(weights, images, size, confidence, iou, most):
    from models.experimental import attempt_load
    from utils import general

    is_yolov5 = hasattr(general, "scale_boxes")
    if is_yolov5:
        from models.common import DetectMultiBackend
        from utils.augmentations import letterbox
    else:
        from utils.datasets import letterbox
    model = DetectMultiBackend(weights) if is_yolov5 else attempt_load(weights)
    answer = {"task": "detect", "images": [], "names": [model.names[i] for i in range(len(model.names))]}
    if weights.endswith(".pt"):
        loaded = torch.load(weights, weights_only=False)["model"]
        answer["differences"] = differences(loaded, type(loaded)(copy.deepcopy(loaded.yaml)))
    # YOLOv5 never pads to less than 32.
    stride = int(model.stride if is_yolov5 else model.stride.max())
    for path in images:
        image = cv2.imread(path)
        padded = letterbox(image, size, stride=stride)[0]
        with torch.no_grad():
            rows = model(torch.from_numpy(padded[..., ::-1].transpose(2, 0, 1).copy())[None] / 255)
        rows = general.non_max_suppression(rows[0] if isinstance(rows, list | tuple) else rows, confidence, iou)[0][
            :most
        ]
        (general.scale_boxes if is_yolov5 else general.scale_coords)(padded.shape[:2], rows[:, :4], image.shape)
        answer["images"].append(
            [{"xyxy": row[:4], "confidence": row[4], "class": int(row[5])} for row in rows.tolist()]
        )
    return answer


if __name__ == "__main__":
    package, requests, answers = sys.argv[1:]
    if package != "ultralytics":
        sys.path.insert(0, package)
    run = in_ultralytics if package == "ultralytics" else in_checkout
    Path(answers).write_text(json.dumps([run(**request) for request in json.loads(Path(requests).read_text())]))
