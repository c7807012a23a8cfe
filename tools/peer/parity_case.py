"""Writes the cases in tests/reference/steps: one training step of the ultralytics package, for `parity`.

The weights come from a formula and tensors are stored as digests, both as tests/reference/fixtures.cpp has them.
"""

import json
import math
import os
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
from ultralytics.nn.tasks import DetectionModel

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "tests/reference"
INPUT = "steps/input.safetensors"
HEIGHT, WIDTH, CLASSES, SEED, SAMPLE_STEP = 64, 96, 3, 1, 11
GAINS = {"box": 7.5, "cls": 0.5, "dfl": 1.5}
# Image, class, centre and size in pixels. Sides of 8 to 16 pixels meet the assigner's floor, and image 1 is empty.
BOXES = [
    (0, 0, 31, 27, 43, 37),
    (0, 1, 71, 17, 11, 13),
    (0, 2, 77, 47, 9, 21),
    (2, 1, 49, 33, 83, 55),
    (2, 2, 21, 45, 14, 10),
    (2, 0, 66, 23, 5, 6),
]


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


def formula(name: str, shape: torch.Size) -> Tensor:
    u = stream(f"{SEED}/{name}", shape.numel()).view(shape)
    if name.endswith("running_var"):
        return 2 + u / 2
    if len(shape) > 1:
        return u * math.sqrt(3 * shape[0] / shape.numel())
    if name.endswith("running_mean"):
        return u / 4
    if ".bn." in name:
        return 1 + u / 4
    return u / 4 + (-4 if ".cv3." in name else -0.5 * (torch.arange(len(u)) % 16))


def fill(model: DetectionModel) -> int:
    """Returns the checksum of the weights."""
    checksum = 0
    for name, tensor in model.state_dict().items():
        if not name.endswith(("num_batches_tracked", "dfl.conv.weight")):
            rounded = formula(name, tensor.shape).to(torch.float32)
            checksum += int(rounded.view(torch.int32).sum())
            tensor.copy_(rounded)
    return checksum % 2**32


def make_input() -> dict[str, Tensor]:
    images = (80 + 40 * stream("images", 9 * HEIGHT * WIDTH)).view(3, 3, HEIGHT, WIDTH)
    for image, kind, x, y, width, height in BOXES:
        images[image, kind, y - height // 2 : y + height // 2, x - width // 2 : x + width // 2] += 60
    targets = torch.tensor(BOXES) / torch.tensor([1, 1, WIDTH, HEIGHT, WIDTH, HEIGHT])
    return {"images": images.to(torch.uint8), "targets": targets.to(torch.float32)}


def matches_of(assignment: tuple[Tensor, ...], targets: Tensor) -> list[list[int]]:
    """Rows of image, point and target, without those of no weight."""
    _, _, scores, _, owners = assignment
    return [
        [image, point, int((targets[:, 0] < image).sum() + owners[image, point])]
        for image, point in scores.sum(-1).nonzero().tolist()
    ]


def write_case(family: str, inputs: dict[str, Tensor]) -> None:
    definition = yaml.safe_load((ROOT / f"models/{family}.yaml").read_text())
    model = DetectionModel({**definition, "scale": "n"}, nc=CLASSES, verbose=False)
    model.args = SimpleNamespace(**GAINS)
    checksum = fill(model)
    images, targets = inputs["images"] / 255, inputs["targets"].double()
    with torch.no_grad():
        predictions = model.eval()(images)[0]

    layers: list[Tensor] = []
    for layer in model.model[:-1]:
        layer.register_forward_hook(lambda _layer, _inputs, output: layers.append(output))
    outputs = model.train()(images)
    for output in layers:
        output.retain_grad()
    criterion = model.init_criterion()
    assignments: list[tuple[Tensor, ...]] = []
    criterion.assigner.register_forward_hook(lambda _assigner, _inputs, result: assignments.append(result))
    batch = {"batch_idx": targets[:, 0], "cls": targets[:, 1:2], "bboxes": targets[:, 2:]}
    parts = criterion(outputs, batch)[0]
    parts.sum().backward()

    # Float32 must choose the same points, so no choice may hang on a small difference.
    for _ in range(8):
        shaken = {name: outputs[name] + 1e-3 * torch.randn_like(outputs[name]) for name in ("boxes", "scores")}
        criterion({**outputs, **shaken}, batch)
        assert matches_of(assignments[-1], targets) == matches_of(assignments[0], targets)

    sampled = {"head.0": outputs["boxes"], "head.1": outputs["scores"], "eval": predictions}
    described = {name: {"step": SAMPLE_STEP, "digest": digest(name, tensor)} for name, tensor in sampled.items()}
    gradients = {name: weights.grad for name, weights in model.named_parameters() if weights.grad is not None}
    case: dict[str, Any] = {
        "model": f"../../models/{family}.yaml",
        "dialect": "ultralytics",
        "version": ultralytics.__version__,
        "scale": "n",
        "nc": CLASSES,
        "seed": SEED,
        "input": INPUT,
        "loss_kind": "v8_tal",
        "hyp": GAINS,
        "parameters": sum(weights.numel() for weights in model.parameters()),
        "weights_checksum": checksum,
        "loss": {**dict(zip(GAINS, (parts / len(images)).tolist(), strict=True)), "total": parts.sum().item()},
        "assignment": {"matches": matches_of(assignments[0], targets)},
        "heads": [described["head.0"], described["head.1"]],
        "eval": described["eval"],
        "layers": [
            {"i": i, "out": digest(f"layer.{i}", output), "grad": digest(f"layer.{i}", output.grad)}
            for i, output in enumerate(layers)
            if output.grad is not None
        ],
        "grad_l2": math.hypot(*(float(gradient.norm()) for gradient in gradients.values())),
        "grads": {name: digest(name, gradient) for name, gradient in gradients.items()},
        "bn_after": {name: digest(name, values) for name, values in model.named_buffers() if "running" in name},
    }
    folder = FOLDER / f"steps/{family}n"
    folder.mkdir(exist_ok=True)
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in case.items())
    (folder / "case.json").write_text(f"{{\n{lines}\n}}\n")
    samples = {name: tensor.detach().flatten()[::SAMPLE_STEP].contiguous() for name, tensor in sampled.items()}
    save_file(samples, folder / "expected.safetensors")


if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    # The loss narrows some values to float32.
    torch.Tensor.float = torch.Tensor.double
    (FOLDER / "steps").mkdir(exist_ok=True)
    batch_tensors = make_input()
    save_file(batch_tensors, FOLDER / INPUT)
    for model_family in ("yolov8", "yolo11"):
        write_case(model_family, batch_tensors)
