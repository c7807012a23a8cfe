"""Writes the cases in tests/reference/steps: one training step of the ultralytics package, for `parity`.

    python tools/peer/parity_case.py yolov8s-obb yolo11m-seg,overlap_mask=false 'yolov8n-pose,kpt_shape=[5,2]'
    python tools/peer/parity_case.py --into /tmp/cases yolo11x-cls && build/tests/parity /tmp/cases/steps/yolo11x-cls

A case is a built-in model's name, which settings may follow. The weights come from a formula and tensors are stored
as digests, both as tests/reference/fixtures.cpp has them. If noise can change a case's matches, it is refused; give
it another `seed`.
"""

import argparse
import json
import math
import os
import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any

os.environ["YOLO_OFFLINE"] = "true"

import numpy
import torch
import ultralytics
import yaml
from safetensors.torch import save_file
from torch import Tensor
from ultralytics.nn import tasks

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "tests/reference"
HEIGHT, WIDTH, CLASSES, SAMPLE_STEP = 64, 96, 3, 11
GAINS = {"box": 7.5, "cls": 0.5, "dfl": 1.5}
# By the ending of a model's name: its class, the settings of its loss, and its raw outputs.
TASKS: dict[str, tuple[type[tasks.BaseModel], dict[str, Any], list[str]]] = {
    "": (tasks.DetectionModel, GAINS, ["boxes", "scores"]),
    "-seg": (
        tasks.SegmentationModel,
        {**GAINS, "overlap_mask": True, "mask_ratio": 4},
        ["boxes", "scores", "mask_coefficient"],
    ),
    "-pose": (tasks.PoseModel, {**GAINS, "pose": 12.0, "kobj": 1.0}, ["boxes", "scores", "kpts", "kpts_sigma"]),
    "-obb": (tasks.OBBModel, {**GAINS, "angle": 1.0}, ["boxes", "scores", "angle"]),
    "-cls": (tasks.ClassificationModel, {}, ["logits"]),
}
# Image, class, centre and size in pixels. Sides of 8 to 16 pixels meet the assigner's floor, and image 1 is empty.
BOXES = [
    (0, 0, 31, 27, 43, 37),
    (0, 1, 71, 17, 11, 13),
    (0, 2, 77, 47, 9, 21),
    (2, 1, 49, 33, 83, 55),
    (2, 2, 21, 45, 14, 10),
    (2, 0, 66, 23, 5, 6),
]
ANGLES = [0.3, 1.9, -0.6, 0.1, 1.2, 2.3]


def stream(name: str, count: int) -> Tensor:
    """Numbers from -1 to 1: SplitMix64, seeded with the FNV-1a hash of the name."""
    seed = 0xCBF29CE484222325
    for byte in name.encode():
        seed = (seed ^ byte) * 0x100000001B3 % 2**64
    z = numpy.arange(1, count + 1, dtype=numpy.uint64) * numpy.uint64(0x9E3779B97F4A7C15) + numpy.uint64(seed)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z = (z ^ (z >> shift)) * numpy.uint64(factor)
    return torch.from_numpy(((z ^ (z >> 31)) >> 40) / 2**23 - 1)


def digest(name: str, tensor: Tensor) -> list[float]:
    values = tensor.detach().flatten()
    return [float(f"{float(x):.10g}") for x in (values.norm(), values @ stream(f"probe/{name}", len(values)))]


def formula(name: str, shape: torch.Size, reg_max: int, seed: int) -> Tensor:
    u = stream(f"{seed}/{name}", shape.numel()).view(shape)
    if name.endswith("running_var"):
        return 2 + u / 2
    if len(shape) > 1:
        return u * math.sqrt(3 * shape[0] / shape.numel())
    if name.endswith("running_mean"):
        return u / 4
    if ".bn." in name:
        return 1 + u / 4
    name = name.replace("one2one_", "")
    if ".cv2." in name:
        return u / 4 + (2 if reg_max == 1 else -0.5 * (torch.arange(len(u)) % reg_max))
    return u / 4 + (-4 if ".cv3." in name else 0)


def fill(model: tasks.BaseModel, seed: int) -> int:
    """Returns the checksum of the weights."""
    checksum = 0
    for name, tensor in model.state_dict().items():
        if not name.endswith(("num_batches_tracked", "dfl.conv.weight", ".loc", ".cov", ".mask")):
            rounded = formula(name, tensor.shape, getattr(model.model[-1], "reg_max", 0), seed).to(torch.float32)
            checksum += int(rounded.view(torch.int32).sum())
            tensor.copy_(rounded)
    return checksum % 2**32


def make_masks(hyp: dict[str, Any]) -> Tensor:
    """An ellipse in each box: one map of numbers for each image if masks overlap, and else one map for each box."""
    ratio = hyp["mask_ratio"]
    y, x = (torch.arange(ratio / 2, side, ratio) for side in (HEIGHT, WIDTH))
    masks = [((x - cx) / w) ** 2 + ((y[:, None] - cy) / h) ** 2 < 0.25 for _, _, cx, cy, w, h in BOXES]
    if not hyp["overlap_mask"]:
        return torch.stack(masks).to(torch.uint8)
    maps = torch.zeros(3, len(y), len(x), dtype=torch.uint8)
    for index, (image, *_) in enumerate(BOXES):
        maps[image][masks[index]] = 1 + sum(box[0] == image for box in BOXES[:index])
    return maps


def class_maps(masks: Tensor, is_stacked: bool) -> Tensor:
    """The class of each pixel of each image. Where separate masks overlap, the smallest one gives it."""
    maps = torch.zeros(3, *masks.shape[1:])
    for index in sorted(range(len(BOXES)), key=lambda i: 0 if is_stacked else -int(masks[i].sum())):
        image, kind, *_ = BOXES[index]
        mark = 1 + sum(box[0] == image for box in BOXES[:index])
        maps[image][masks[image] == mark if is_stacked else masks[index] > 0] = kind
    return maps


def make_keypoints(targets: Tensor, count: int, dimensions: int) -> Tensor:
    """Anywhere in their boxes. With three dimensions, a third of them have each visibility."""
    u = stream("keypoints", len(targets) * count * 3).view(-1, count, 3)
    places = targets[:, None, 2:4] + u[..., :2] * targets[:, None, 4:6] / 2
    return torch.cat([places, (1.5 * (u[..., 2:] + 1)).floor()], -1)[..., :dimensions].to(torch.float32).contiguous()


def make_input(task: str, hyp: dict[str, Any], kpt_shape: list[int]) -> dict[str, Tensor]:
    images = (80 + 40 * stream("images", 9 * HEIGHT * WIDTH)).view(3, 3, HEIGHT, WIDTH)
    for image, kind, x, y, width, height in BOXES:
        images[image, kind, y - height // 2 : y + height // 2, x - width // 2 : x + width // 2] += 60
    targets = torch.tensor(BOXES) / torch.tensor([1, 1, WIDTH, HEIGHT, WIDTH, HEIGHT])
    inputs = {"images": images.to(torch.uint8)}
    if task == "-cls":
        return {**inputs, "classes": torch.tensor([2, 0, 1], dtype=torch.int32)}
    if task == "-seg":
        inputs["masks"] = make_masks(hyp)
    if task == "-pose":
        inputs["keypoints"] = make_keypoints(targets, *kpt_shape)
    if task == "-obb":
        targets = torch.cat([targets, torch.tensor(ANGLES)[:, None]], 1)
    return {**inputs, "targets": targets.to(torch.float32)}


def batch_of(inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    if "classes" in inputs:
        return {"cls": inputs["classes"].long()}
    targets = inputs["targets"].double()
    others: dict[str, Tensor] = {name: inputs[name].double() for name in ("masks", "keypoints") if name in inputs}
    return {"batch_idx": targets[:, 0], "cls": targets[:, 1:2], "bboxes": targets[:, 2:], **others}


def matches_of(assignment: tuple[Tensor, ...], targets: Tensor) -> list[list[int]]:
    """Rows of image, point and target, without those of no weight."""
    _, _, scores, _, owners = assignment
    return [
        [image, point, int((targets[:, 0] < image).sum() + owners[image, point])]
        for image, point in scores.sum(-1).nonzero().tolist()
    ]


def steady_matches(criterion: Any, outputs: dict[str, Tensor], batch: dict[str, Tensor]) -> list[list[int]]:
    """Float32 must choose the same points, so no choice may hang on a small difference."""
    found: list[tuple[Tensor, ...]] = []
    criterion.assigner.register_forward_hook(lambda _assigner, _inputs, result: found.append(result))
    criterion(outputs, batch)
    matches = matches_of(found[0], batch["batch_idx"][:, None])
    # The losses of masks and keypoints also count matches of no weight, which the assigner picks arbitrarily.
    assert len(matches) == found[0][3].sum() or not {"masks", "keypoints"} & batch.keys()
    for _ in range(8):
        names = {"boxes", "scores", "angle", "kpts"} & outputs.keys()
        criterion(
            {**outputs, **{name: outputs[name] + 1e-3 * torch.randn_like(outputs[name]) for name in names}}, batch
        )
        assert matches_of(found[-1], batch["batch_idx"][:, None]) == matches, "the matches are not steady"
    return matches


def named_terms(terms: dict[str, Tensor]) -> dict[str, float]:
    return {key.removesuffix("_loss"): term.item() for key, term in terms.items()}


def describe_branches(criterion: Any, outputs: dict[str, Any], batch: dict[str, Tensor]) -> dict[str, Any]:
    """The matches of a head and, if it has two branches, the matches and the loss of each."""
    if "one2one" not in outputs:
        return {"assignment": {"matches": steady_matches(criterion, outputs, batch)}}
    described: dict[str, Any] = {}
    for branch, key in (("one2many", "assignment"), ("one2one", "assignment_one2one")):
        own = getattr(criterion, branch)
        described[key] = {"matches": steady_matches(own, outputs[branch], batch)}
        described[f"loss_{branch}"] = named_terms(own(outputs[branch], batch)[1])
    return described


def one_to_one_predictions(model: Any, images: Tensor) -> Tensor:
    """Those of every point, before the best are picked."""
    head = model.model[-1]
    head.end2end = True
    predictions = head._inference(model(images)[1]["one2one"])
    head.end2end = False
    return predictions


def model_file(family: str, scale: str, ending: str) -> Path:
    """Some families have a file for each scale."""
    own = ROOT / f"models/{family}{scale}{ending}.yaml"
    return own if own.exists() else ROOT / f"models/{family}{ending}.yaml"


def write_case(root: Path, name: str, settings: dict[str, Any]) -> None:
    parts = re.fullmatch(r"(yolov?\d+)([a-z])(-seg|-pose|-obb|-cls|)(-ghost|)(-p[26]|)", name)
    assert parts, f"{name} is not a name such as yolo11s-obb"
    family, scale, task, ghost, p6 = parts.groups()
    model_class, defaults, head_names = TASKS[task]
    seed = settings.pop("seed", 1)
    kpt_shape = settings.pop("kpt_shape", [17, 3])
    # At its usual gain of 1, the RLE loss of these weights would drown every other term.
    hyp = {**defaults, **({"rle": 0.001} if (family, task) == ("yolo26", "-pose") else {}), **settings}
    shape = {"data_kpt_shape": kpt_shape} if task == "-pose" else {}
    model = model_class(f"{name}.yaml", nc=CLASSES, verbose=False, **shape)
    model.args = SimpleNamespace(**hyp)
    checksum = fill(model, seed)
    inputs = make_input(task, hyp, kpt_shape)
    if p6 == "-p6":
        # Its sides must be multiples of 64.
        inputs["images"] = inputs["images"].repeat_interleave(2, 2).repeat_interleave(2, 3)
    images, batch = inputs["images"] / 255, batch_of(inputs)
    if task == "-seg":
        batch["sem_masks"] = class_maps(inputs["masks"], hyp["overlap_mask"])
    with torch.no_grad():
        predictions = model.eval()(images)[0]
    sampled = dict(zip(("eval", "eval_proto"), predictions if task == "-seg" else [predictions], strict=False))
    if hasattr(model.model[-1], "one2one_cv2"):
        with torch.no_grad():
            sampled["eval_one2one"] = one_to_one_predictions(model, images)

    layers: list[Tensor] = []
    for layer in model.model[:-1]:
        layer.register_forward_hook(lambda _layer, _inputs, output: layers.append(output))
    outputs = model.train()(images)
    # In YOLOv9-E, the first layer gives the images and CBLinear a tuple.
    kept = {i: output for i, output in enumerate(layers) if isinstance(output, Tensor) and output.requires_grad}
    for output in kept.values():
        output.retain_grad()
    criterion = model.init_criterion()
    total, terms = criterion(outputs, batch)
    total.sum().backward()

    if task == "-cls":
        heads = [outputs]
    else:
        branches = [outputs["one2many"], outputs["one2one"]] if "one2one" in outputs else [outputs]
        heads = [branch[head] for branch in branches for head in head_names if head in branch]
    if task == "-seg":
        # YOLO26 gives its semantic logits with its prototypes.
        maps = branches[0]["proto"]
        heads += maps if isinstance(maps, tuple) else [maps]
    if type(model.model[-1]).__name__ == "OBB":
        # The head has already turned its logits into angles.
        heads[-1] = torch.logit(heads[-1] / math.pi + 0.25)
    sampled |= {f"head.{i}": head for i, head in enumerate(heads)}
    described = {key: {"step": SAMPLE_STEP, "digest": digest(key, tensor)} for key, tensor in sampled.items()}
    gradients = {key: weights.grad for key, weights in model.named_parameters() if weights.grad is not None}
    losses = named_terms({"cls": total} if task == "-cls" else terms)
    input_name = f"steps/{name}/input.safetensors" if task or p6 == "-p6" else "steps/input.safetensors"
    case: dict[str, Any] = {
        "model": os.path.relpath(model_file(family, scale, task + ghost + p6), root),
        "dialect": "ultralytics",
        "version": ultralytics.__version__,
        "scale": scale,
        "nc": CLASSES,
        **({"kpt_shape": kpt_shape} if task == "-pose" else {}),
        "seed": seed,
        "input": input_name,
        "loss_kind": "classify" if task == "-cls" else f"v8_{task[1:] or 'tal'}",
        "hyp": hyp,
        "parameters": sum(weights.numel() for weights in model.parameters()),
        "weights_checksum": checksum,
        "loss": {**losses, "total": total.sum().item()},
        **({} if task == "-cls" else describe_branches(criterion, outputs, batch)),
        "heads": [described[f"head.{i}"] for i in range(len(heads))],
        **{key: value for key, value in described.items() if key.startswith("eval")},
        "layers": [
            {"i": i, "out": digest(f"layer.{i}", output), "grad": digest(f"layer.{i}", output.grad)}
            for i, output in kept.items()
            if output.grad is not None
        ],
        "grad_l2": math.hypot(*(float(gradient.norm()) for gradient in gradients.values())),
        "grads": {key: digest(key, gradient) for key, gradient in gradients.items()},
        "bn_after": {key: digest(key, values) for key, values in model.named_buffers() if "running" in key},
    }
    folder = root / "steps" / name
    folder.mkdir(parents=True, exist_ok=True)
    save_file(inputs, root / input_name)
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in case.items())
    (folder / "case.json").write_text(f"{{\n{lines}\n}}\n")
    samples = {key: tensor.detach().flatten()[::SAMPLE_STEP].contiguous() for key, tensor in sampled.items()}
    save_file(samples, folder / "expected.safetensors")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--into", type=Path, default=FOLDER, help="the folder that holds steps/")
    arguments = parser.parse_args()
    torch.set_default_dtype(torch.float64)
    # The loss narrows some values to float32.
    torch.Tensor.float = torch.Tensor.double
    for words in arguments.cases:
        model_name, *pairs = re.split(r",(?=\w+=)", words)
        given = {key: yaml.safe_load(value) for key, value in (pair.split("=") for pair in pairs)}
        write_case(arguments.into.resolve(), model_name, given)
