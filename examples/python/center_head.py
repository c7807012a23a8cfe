"""The head of examples/center_head, in Python. Import this, and that folder's model.yaml trains with no plugin."""

import math

from yoke import ops, research
from yoke.engine import Value


class Cells:
    """The head's output as [image, cell, value]. Positions and sizes are in pixels."""

    def __init__(self, batch: research.Batch) -> None:
        (x,), (self.stride,) = batch.maps, batch.strides
        zero = ops.detach(x[..., :1]) * 0
        grid = ops.concat([zero + ops.arange_like(x, 2), zero + ops.arange_like(x, 1)])
        self.centre = (self.flat(grid) + 0.5) * self.stride
        self.box_centre = self.centre + self.flat(x[..., :2]) * self.stride
        self.log_size = self.flat(x[..., 2:4]) + math.log(4 * self.stride)
        self.logits = self.flat(x[..., 4:])

    @staticmethod
    def flat(x: Value) -> Value:
        return ops.reshape(x, (0, -1, x.channels))


@research.head
class CenterDetect(research.Head):
    """In the manner of CenterNet (arXiv:1904.07850): each cell predicts a box, and a heatmap value for each class."""

    terms = ("heat", "box")
    hyperparameters = {"box": 1}

    def build(self, layer: research.Layer, x: Value) -> list[Value]:
        y = layer.module("", "nn.Conv2d", x, 4 + layer.classes, 1, 1, 0, 1, 1, False)
        # Most cells are background, so the heatmap starts near zero.
        return [y + layer.parameter("bias", [y.channels], [0] * 4 + [-4] * layer.classes)]

    def loss(self, batch: research.Batch) -> dict[str, Value]:
        cells, truth = Cells(batch), batch.truth
        centres, sizes = truth.boxes[..., :2], ops.clamp(truth.boxes[..., 2:], 1)

        # Each object is a Gaussian around its centre, [image, cell, object]. A cell learns the highest one.
        def distance(axis: slice) -> Value:
            sigma = ops.clamp(sizes[..., axis] / 6, cells.stride * 0.75)
            return (cells.centre[..., axis] - ops.transpose(centres[..., axis])) / ops.transpose(sigma)

        gaussians = ops.exp((distance(slice(0, 1)) ** 2 + distance(slice(1, 2)) ** 2) * -0.5)
        gaussians = gaussians * ops.transpose(truth.mask)
        heat, nearest = ops.max(gaussians, 2), ops.argmax(gaussians, 2)

        def of_object(values: Value) -> Value:
            return ops.gather(values, nearest, 1)

        heat_loss = ops.binary_cross_entropy_with_logits(cells.logits, of_object(truth.classes) * heat)
        centre_loss = abs(cells.box_centre - of_object(centres)) / of_object(sizes)
        box_loss = centre_loss + abs(cells.log_size - ops.log(of_object(sizes)))
        total_heat = batch.normalizer(heat)
        return {
            "heat": ops.sum(heat_loss) / total_heat,
            "box": ops.sum(box_loss * heat) / total_heat * batch.hyperparameters["box"],
        }

    def decode(self, batch: research.Batch) -> tuple[Value, Value]:
        cells = Cells(batch)
        return ops.concat([cells.box_centre, ops.exp(cells.log_size)]), ops.sigmoid(cells.logits)
