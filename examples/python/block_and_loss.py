"""Trains a detector that has a block and a loss written in Python.

yoke shapes --output shapes
python block_and_loss.py shapes/data.yaml
"""

import sys
from pathlib import Path

from yoke import YOLO, ops, research
from yoke.engine import Value


@research.block
def Contrast(layer: research.Layer, x: Value, kernel: int = 3) -> Value:
    """Adds back a learnt share of how each pixel differs from its surroundings."""
    detail = x - ops.avg_pool(x, kernel, 1, kernel // 2)
    gate = ops.sigmoid(layer.conv("gate", detail, x.channels, act=False))
    return x + detail * gate * layer.parameter("gain", [x.channels], 0.5)


@research.loss(terms=["nwd"], hyperparameters={"nwd": 2.0})
def Wasserstein(batch: research.Batch) -> dict[str, Value]:
    """The normalised Wasserstein distance (arXiv:2110.13389), which suits tiny boxes better than IoU does."""
    target = batch.assigned
    difference = (batch.boxes - target.boxes) * [1, 1, 0.5, 0.5]
    distance = ops.sqrt(ops.sum(difference**2, -1) + 1e-7)
    losses = (1 - ops.exp(-distance / 12.8)) * target.weights
    return {"nwd": ops.sum(losses) / batch.normalizer(target.weights) * batch.hyperparameters["nwd"]}


if __name__ == "__main__":
    model = YOLO(Path(__file__).with_suffix(".yaml"))
    model.train(data=sys.argv[1], epochs=30, imgsz=128)
    print(model.val().box.map)
