"""The newer families as the ultralytics package builds them, with the interface of network.py's Network."""

import re
from pathlib import Path

import torch
from torch import Tensor, nn


def is_newer_family(name: Path) -> bool:
    return re.match(r"yolo(v9|v10|12|26)", name.stem) is not None


class PackageNetwork(nn.Module):
    logits = 1
    constants = 0

    def __init__(self, name: Path) -> None:
        from ultralytics.nn.tasks import DetectionModel

        super().__init__()
        # The package has its own file of that name.
        self.model = DetectionModel(name.name, verbose=False)

    def forward(self, images: Tensor) -> list[Tensor]:
        outputs = self.model(images)
        if not self.training:
            return [outputs[0]]
        branches = outputs.values() if "one2many" in outputs else [outputs]
        return [torch.cat([branch["boxes"], branch["scores"]], 1) for branch in branches]

    def fuse(self) -> None:
        """Folds the batch norms and the parallel branches, and drops the head's unused branch."""
        self.eval().model.fuse(verbose=False)
