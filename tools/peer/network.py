"""The network of a YAML or .cfg model file in plain PyTorch."""

import math
import re
from functools import partial
from pathlib import Path
from typing import Any

import torch
import yaml
from blocks import Apply, Blocks, Conv, Implicit, pool, squeeze_excite
from torch import Tensor, nn

ACTIVATIONS = {
    "silu": partial(nn.SiLU, inplace=True),
    "mish": nn.Mish,
    "leaky": partial(nn.LeakyReLU, 0.1, inplace=True),
}


class Network(nn.Module):
    """Position 0 is the image, so layer n's output is at n + 1."""

    def __init__(self, name: Path) -> None:
        """A name such as yolov8n.yaml may stand for a scale of yolov8.yaml."""
        super().__init__()
        self.sources: list[list[int]] = []
        self.layers = nn.ModuleList()
        self.widths = [3]
        self.outputs: list[int] = []
        # Every so many channels of a head enter the loss.
        self.logits = 1
        self.constants = 0
        if name.suffix == ".cfg":
            self.read_darknet(name.read_text())
        else:
            path = name if name.exists() else name.with_stem(name.stem[:-1])
            self.read_yaml(yaml.safe_load(path.read_text()), name.stem[-1])
        readers = enumerate([*self.sources, self.outputs])
        self.last_readers = {n: index for index, sources in readers for n in sources}

    def positions(self, layers: list[int]) -> list[int]:
        return [n + 1 if n >= 0 else len(self.widths) + n for n in layers]

    def add(self, sources: list[int], layer: nn.Module, width: int, is_output: bool = False) -> None:
        if is_output:
            self.outputs.append(len(self.widths))
        self.sources.append(sources)
        self.layers.append(layer)
        self.widths.append(width)

    def read_yaml(self, spec: dict[str, Any], scale: str) -> None:
        depth, multiple, widest = (
            spec["scales"][scale] if "scales" in spec else (spec["depth_multiple"], spec["width_multiple"], math.inf)
        )
        *rows, (head_sources, _, head, _) = spec["backbone"] + spec["head"]
        names = {row[2] for row in rows}
        blocks = Blocks(ACTIVATIONS["mish" if "BottleneckCSP2" in names else "silu"], scale in "mlx")
        for source, repeats, name, args in rows:
            sources = self.positions(source if isinstance(source, list) else [source])
            inputs = sum(self.widths[n] for n in sources)
            if hasattr(blocks, name):
                width = math.ceil(min(args[0], widest) * multiple / 8) * 8
                self.add(
                    sources, getattr(blocks, name)(inputs, width, max(1, round(repeats * depth)), *args[1:]), width
                )
            else:
                self.add(sources, *unscaled_layer(name, inputs, args))
        heads = self.positions(head_sources)
        for level, source in enumerate(heads):
            inputs = self.widths[source]
            if "anchors" not in spec:
                self.constants = 16
                self.add(
                    [source], blocks.point_head(inputs, self.widths[heads[0]], spec["nc"], "C3k2" in names), 0, True
                )
                continue
            self.logits = 5 + spec["nc"]
            width = len(spec["anchors"][0]) // 2 * self.logits
            layer: nn.Module = nn.Conv2d(inputs, width, 1)
            if head != "Detect" and level < len(spec["anchors"]):
                layer = nn.Sequential(Implicit(inputs, False), layer, Implicit(width, True))
            self.add([source], layer, width, True)

    def read_darknet(self, text: str) -> None:
        for kind, body in re.findall(r"^\[(\w+)\]([^[]*)", text, re.MULTILINE)[1:]:
            keys = dict(re.findall(r"^(\w+)\s*=\s*(.*)", body, re.MULTILINE))
            others = [int(n) for n in keys.get("layers", keys.get("from", "-1")).split(",")]
            sources = self.positions([-1, *others] if kind == "shortcut" else others)
            if kind == "yolo":
                self.logits = 5 + int(keys["classes"])
            self.add(
                sources, *darknet_layer(kind, keys, sum(self.widths[n] for n in sources), len(sources)), kind == "yolo"
            )

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = {0: images}
        for index, (layer, sources) in enumerate(zip(self.layers, self.sources, strict=True)):
            maps[index + 1] = layer([maps[n] for n in sources] if len(sources) > 1 else maps[sources[0]])
            maps = {n: value for n, value in maps.items() if self.last_readers[n] > index}
        return [maps[n] for n in self.outputs]

    def fuse(self) -> None:
        """Folds each batch norm that follows a convolution, as upstream does for inference."""
        for module in self.eval().modules():
            if isinstance(module, Conv):
                module[0], module[1] = nn.utils.fuse_conv_bn_eval(module[0], module[1]), nn.Identity()


def unscaled_layer(name: str, inputs: int, args: list[Any]) -> tuple[nn.Module, int]:
    match name:
        case "Concat":
            return Apply(lambda parts: torch.cat(parts, 1)), inputs
        case "Shortcut":
            return Apply(lambda parts: parts[0] + parts[1]), inputs // 2
        case "MP":
            return nn.MaxPool2d(2), inputs
        case "SP":
            return pool(*args), inputs
        case "nn.Upsample":
            return nn.Upsample(scale_factor=args[1]), inputs
        case "ReOrg":
            return nn.PixelUnshuffle(2), 4 * inputs
        case "SE":
            return squeeze_excite(inputs, *args), inputs
    raise SystemExit(f"the PyTorch network has no {name}")


def darknet_layer(kind: str, keys: dict[str, str], inputs: int, sources: int) -> tuple[nn.Module, int]:
    size, stride, groups = (int(keys.get(key, "1")) for key in ("size", "stride", "groups"))
    match kind:
        case "convolutional":
            is_linear = keys["activation"] == "linear"
            layer = nn.Conv2d(inputs, int(keys["filters"]), size, stride, size // 2, bias=is_linear)
            return layer if is_linear else Conv(layer, ACTIVATIONS[keys["activation"]]()), layer.out_channels
        case "route" if sources > 1:
            return unscaled_layer("Concat", inputs, [])
        case "route" | "yolo":
            return Apply(
                lambda x: x.chunk(groups, 1)[int(keys.get("group_id", "0"))] if groups > 1 else x
            ), inputs // groups
        case "maxpool":
            return nn.MaxPool2d(size, stride, (size - 1) // 2), inputs
        case "upsample":
            return unscaled_layer("nn.Upsample", inputs, [None, stride])
    return unscaled_layer(kind.capitalize(), inputs, [])
