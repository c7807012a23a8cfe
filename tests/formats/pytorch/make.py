"""Has PyTorch write a tiny detector in each form that people save one, and what it finds in an image.

Usage: make.py IMAGE FOLDER. Needs torch and pillow.
"""

import argparse
import copy
import json
import sys
from pathlib import Path

import numpy
import torch
from PIL import Image
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

SIDE, STRIDE, LOGITS = 48, 4, 8
DEFINITION = {
    "nc": 3,
    "depth_multiple": 1.0,
    "width_multiple": 0.5,
    "anchors": [[6, 8, 12, 10]],
    "backbone": [[-1, 1, "Conv", [16, 3, 2]], [-1, 1, "RepConv", [12, 3, 2]], [-1, 1, "RepConv", [12, 3, 1]]],
    "head": [[[-1], 1, "IDetect", ["nc", "anchors"]]],
}


def conv_and_norm(inputs, outputs, kernel, stride):
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs, 1e-3)


class Conv(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.conv, self.bn = conv_and_norm(3, outputs, 3, 2)
        self.act = nn.LeakyReLU(0.2)

    def forward(self, x):
        return self.act(self.bn(self.conv(x)))

    def without_norm(self, x):
        return self.act(self.conv(x))

    def fuse(self):
        self.conv = fuse_conv_bn_eval(self.conv, self.bn)
        del self.bn
        self.forward = self.without_norm


class RepConv(nn.Module):
    def __init__(self, inputs, stride):
        super().__init__()
        self.rbr_dense = nn.Sequential(*conv_and_norm(inputs, 8, 3, stride))
        self.rbr_1x1 = nn.Sequential(*conv_and_norm(inputs, 8, 1, stride))
        if stride == 1:
            self.rbr_identity = nn.BatchNorm2d(8, 1e-3)

    def branches(self, x):
        return sum(branch(x) for branch in self.children())

    def forward(self, x):
        return nn.functional.silu(self.branches(x))

    def fuse(self):
        """The branches are affine, so their sum at the centre of a patch gives the filter as its Jacobian."""
        dense = self.rbr_dense[0]
        stride = dense.stride[0]
        blank = torch.zeros(1, dense.in_channels, 5, 5)
        slopes = torch.func.jacrev(lambda x: self.branches(x)[0, :, 2 // stride, 2 // stride])(blank)
        fused = nn.Conv2d(dense.in_channels, 8, 3, stride, 1)
        fused.weight.copy_(slopes[:, 0, :, 1:4, 1:4])
        fused.bias.copy_(self.branches(blank)[0, :, 0, 0])
        self.rbr_dense = self.rbr_1x1 = self.rbr_identity = None
        self.rbr_reparam = fused


class Implicit(nn.Module):
    def __init__(self, channels, mean):
        super().__init__()
        self.implicit = nn.Parameter(mean + 0.3 * torch.randn(1, channels, 1, 1))


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("anchors", torch.tensor(DEFINITION["anchors"]).view(1, 2, 2) / STRIDE)
        self.m = nn.ModuleList([nn.Conv2d(8, 2 * LOGITS, 1)])
        self.ia = nn.ModuleList([Implicit(8, 0)])
        self.im = nn.ModuleList([Implicit(2 * LOGITS, 1)])

    def forward(self, x):
        return self.m[0](x + self.ia[0].implicit) * self.im[0].implicit

    def without_implicit(self, x):
        return self.m[0](x)

    def fuse(self):
        """Leaves the implicit layers in place, as YOLOv7 does."""
        self.m[0].bias.copy_(self(torch.zeros(1, 8, 1, 1)).flatten())
        self.m[0].weight.mul_(self.im[0].implicit.view(-1, 1, 1, 1))
        self.forward = self.without_implicit


class Detector(nn.Module):
    def __init__(self, first_width):
        super().__init__()
        self.yaml = DEFINITION
        # What YAML makes of `yes` and `0.5`.
        self.names = {0: True, 1: 0.5, 2: "白"}
        self.model = nn.Sequential(Conv(first_width), RepConv(first_width, 2), RepConv(8, 1), Head())
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                for values in (module.weight, module.bias, module.running_mean):
                    values.add_(0.3 * torch.randn_like(values))
                module.running_var.uniform_(0.2, 0.6)
        self.eval()


def fused(detector, layers):
    detector = copy.deepcopy(detector)
    for layer in detector.model[:layers]:
        layer.fuse()
    return detector


def best_boxes(detector, image):
    """Rows of class, score and corners."""
    cells = SIDE // STRIDE
    values = detector.model(image).view(2, LOGITS, cells, cells).permute(0, 2, 3, 1).sigmoid()
    grid = torch.stack(torch.meshgrid(torch.arange(cells), torch.arange(cells), indexing="xy"), -1)
    centres = (2 * values[..., :2] - 0.5 + grid) * STRIDE
    halves = 2 * values[..., 2:4] ** 2 * detector.model[-1].anchors.view(2, 1, 1, 2) * STRIDE
    corners = torch.cat([centres - halves, centres + halves], -1).clamp(0, SIDE).view(-1, 4)
    scores, classes = (values[..., 4:5] * values[..., 5:]).flatten(0, 2).max(1)
    return [[int(classes[i]), *(round(float(v), 6) for v in (scores[i], *corners[i]))] for i in scores.topk(4).indices]


def main(image_path, folder):
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    image = torch.tensor(numpy.array(Image.open(image_path))).permute(2, 0, 1)[None] / 255
    # The head has 16 outputs, so most trainers leave the first layer unscaled.
    detector, wide = Detector(8), Detector(16)
    settings = {"train_args": {"imgsz": SIDE}}
    files = {
        "whole": {"model": detector, **settings},
        "compiled-whole": {"model": torch.compile(detector, backend="eager"), **settings},
        "compiled": {"model": torch.compile(detector, backend="eager").state_dict()},
        "lightning": {"state_dict": nn.ModuleDict({"model": detector}).state_dict()},
        "parallel": nn.ModuleDict({"model": nn.DataParallel(detector)}).state_dict(),
        "fused": {"model": fused(detector, 4), "opt": argparse.Namespace(imgsz=[SIDE, 32])},
        "fused-but-for-head": {"model": fused(detector, 3), "opt": {"imgsz": SIDE}},
        "fused-state": fused(detector, 4).state_dict(),
        "wide": {"model": wide, **settings},
        "wide-state": wide.state_dict(),
    }
    for name, contents in files.items():
        torch.save(contents, folder / f"{name}.pt")
    # The old format embeds each class's source, which is PyTorch's to license and is never read.
    torch.serialization.get_source_lines_and_file = lambda kind: ([f"class {kind.__name__}: ..."], 1, "source.py")
    torch.save(files["whole"], folder / "old-format.pt", _use_new_zipfile_serialization=False)
    torch.serialization.set_crc32_options(False)
    torch.save(files["whole"], folder / "without-crc.pt")

    expected = {"narrow": best_boxes(detector, image), "wide": best_boxes(wide, image)}
    for name in ("fused", "fused-but-for-head"):
        numpy.testing.assert_allclose(best_boxes(files[name]["model"], image), expected["narrow"], atol=1e-4)
    (folder / "detections.json").write_text(json.dumps(expected) + "\n")
    (folder / "model.yaml").write_text(json.dumps({**DEFINITION, "activation": "nn.LeakyReLU(0.2)"}) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
