"""YOLO's modules in plain PyTorch, for timing. They have the real ones' layers, and are not meant to learn."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


class Branches(nn.Module):
    """Runs several modules on one input, and joins or adds their results."""

    def __init__(self, *branches: nn.Module, add: bool = False) -> None:
        super().__init__()
        self.branches = nn.ModuleList(branches)
        self.add = add

    def forward(self, x: Tensor) -> Tensor:
        first, *rest = (branch(x) for branch in self.branches)
        return sum(rest, first) if self.add else torch.cat([first, *rest], 1)


class Apply(nn.Module):
    """Calls a function with its input and the modules that it was given."""

    def __init__(self, function: Callable[..., Tensor], *parts: nn.Module) -> None:
        super().__init__()
        self.function = function
        self.parts = nn.ModuleList(parts)

    def forward(self, x: Any) -> Tensor:
        return self.function(x, *self.parts)


class Implicit(nn.Module):
    def __init__(self, channels: int, multiply: bool) -> None:
        super().__init__()
        self.value = nn.Parameter(torch.full((1, channels, 1, 1), float(multiply)))
        self.multiply = multiply

    def forward(self, x: Tensor) -> Tensor:
        return x * self.value if self.multiply else x + self.value


class Conv(nn.Sequential):
    def __init__(self, convolution: nn.Conv2d, activation: nn.Module) -> None:
        super().__init__(convolution, nn.BatchNorm2d(convolution.out_channels, eps=1e-3, momentum=0.03), activation)


def pool(size: int) -> nn.Module:
    return nn.MaxPool2d(size, 1, size // 2)


def shortcut(block: nn.Module, wanted: bool = True) -> nn.Module:
    return Branches(block, nn.Identity(), add=True) if wanted else block


def keep_each(x: Tensor, *blocks: nn.Module, parts: int = 2) -> Tensor:
    kept = list(x.chunk(parts, 1))
    for block in blocks:
        kept.append(block(kept[-1]))
    return torch.cat(kept, 1)


def on_second_half(x: Tensor, block: nn.Module) -> Tensor:
    first, second = x.chunk(2, 1)
    return torch.cat([first, block(second)], 1)


def attend(x: Tensor, project: nn.Module, position: nn.Module) -> Tensor:
    heads = project(x).reshape(len(x), x.shape[1] // 64, 128, -1)
    queries, keys, values = heads.split([32, 32, 64], 2)
    weights = (queries.transpose(2, 3) @ keys * 32**-0.5).softmax(3)
    return (values @ weights.transpose(2, 3)).reshape(x.shape) + position(values.reshape(x.shape))


class Blocks:
    """Each method named as in model files takes input and output channels, repeats, and the other arguments."""

    def __init__(self, activation: Callable[[], nn.Module], always_nests: bool) -> None:
        self.activation = activation
        self.always_nests = always_nests

    def conv(
        self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1, linear: bool = False
    ) -> Conv:
        convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, groups=groups, bias=False)
        return Conv(convolution, nn.Identity() if linear else self.activation())

    def chain(self, width: int, repeats: int, adds: bool, first_kernel: int = 1, hidden: int = 0) -> nn.Sequential:
        hidden = hidden or width
        pairs = (
            nn.Sequential(self.conv(width, hidden, first_kernel), self.conv(hidden, width, 3)) for _ in range(repeats)
        )
        return nn.Sequential(*(shortcut(pair, adds) for pair in pairs))

    def rejoin(self, deep: nn.Module, inputs: int, hidden: int, outputs: int) -> nn.Module:
        both = Branches(deep, nn.Conv2d(inputs, hidden, 1, bias=False))
        return nn.Sequential(both, nn.BatchNorm2d(2 * hidden), self.activation(), self.conv(2 * hidden, outputs))

    def pyramid(self, inputs: int, width: int) -> nn.Module:
        before = [self.conv(inputs, width), self.conv(width, width, 3), self.conv(width, width)]
        pools = Branches(nn.Identity(), pool(5), pool(9), pool(13))
        return nn.Sequential(*before, pools, self.conv(4 * width, width), self.conv(width, width, 3))

    def Conv(self, inputs: int, outputs: int, _: int, kernel: int = 1, stride: int = 1, *rest: Any) -> nn.Module:
        layer = self.conv(inputs, outputs, kernel, stride)
        if rest and "LeakyReLU" in str(rest[-1]):
            layer[2] = nn.LeakyReLU(0.1, inplace=True)
        return layer

    def RepConv(self, inputs: int, outputs: int, *_: Any) -> nn.Module:
        both = (self.conv(inputs, outputs, kernel, linear=True) for kernel in (3, 1))
        return nn.Sequential(Branches(*both, add=True), self.activation())

    def DownC(self, inputs: int, outputs: int, _: int) -> nn.Module:
        strided = nn.Sequential(self.conv(inputs, inputs), self.conv(inputs, outputs // 2, 3, 2))
        return Branches(strided, nn.Sequential(nn.MaxPool2d(2), self.conv(inputs, outputs // 2)))

    def Bottleneck(self, inputs: int, _: int, repeats: int) -> nn.Module:
        return self.chain(inputs, repeats, True, hidden=inputs // 2)

    def C3(self, inputs: int, outputs: int, repeats: int, adds: bool = True, first_kernel: int = 1) -> nn.Module:
        half = outputs // 2
        deep = nn.Sequential(self.conv(inputs, half), self.chain(half, repeats, adds, first_kernel))
        return nn.Sequential(Branches(deep, self.conv(inputs, half)), self.conv(2 * half, outputs))

    def BottleneckCSP(self, inputs: int, outputs: int, repeats: int) -> nn.Module:
        half = outputs // 2
        deep = nn.Sequential(
            self.conv(inputs, half), self.chain(half, repeats, True), nn.Conv2d(half, half, 1, bias=False)
        )
        return self.rejoin(deep, inputs, half, outputs)

    def BottleneckCSP2(self, inputs: int, width: int, repeats: int) -> nn.Module:
        return nn.Sequential(
            self.conv(inputs, width), self.rejoin(self.chain(width, repeats, False), width, width, width)
        )

    def C2f(self, inputs: int, outputs: int, repeats: int, adds: bool = False) -> nn.Module:
        half = outputs // 2
        blocks = Apply(keep_each, *self.chain(half, repeats, adds, 3))
        return nn.Sequential(self.conv(inputs, 2 * half), blocks, self.conv((2 + repeats) * half, outputs))

    def C3k2(self, inputs: int, outputs: int, repeats: int, nests: bool, expansion: float = 0.5) -> nn.Module:
        half = int(outputs * expansion)
        nests |= self.always_nests
        blocks = (
            self.C3(half, half, 2, True, 3) if nests else self.chain(half, 1, True, 3, half // 2)
            for _ in range(repeats)
        )
        return nn.Sequential(
            self.conv(inputs, 2 * half), Apply(keep_each, *blocks), self.conv((2 + repeats) * half, outputs)
        )

    def C2PSA(self, inputs: int, outputs: int, repeats: int) -> nn.Module:
        half = outputs // 2
        blocks = nn.Sequential()
        for _ in range(repeats):
            attention = Apply(attend, self.conv(half, 2 * half, linear=True), self.conv(half, half, 3, 1, half, True))
            blocks.append(shortcut(nn.Sequential(attention, self.conv(half, half, linear=True))))
            blocks.append(shortcut(nn.Sequential(self.conv(half, 2 * half), self.conv(2 * half, half, linear=True))))
        return nn.Sequential(self.conv(inputs, 2 * half), Apply(on_second_half, blocks), self.conv(2 * half, outputs))

    def SPPF(self, inputs: int, outputs: int, _: int, size: int) -> nn.Module:
        pools = Apply(lambda x, one: keep_each(x, one, one, one, parts=1), pool(size))
        return nn.Sequential(self.conv(inputs, inputs // 2), pools, self.conv(2 * inputs, outputs))

    def SPPCSP(self, inputs: int, width: int, _: int) -> nn.Module:
        return self.rejoin(self.pyramid(inputs, width), inputs, width, width)

    def SPPCSPC(self, inputs: int, width: int, _: int) -> nn.Module:
        return nn.Sequential(
            Branches(self.pyramid(inputs, width), self.conv(inputs, width)), self.conv(2 * width, width)
        )

    def point_head(self, inputs: int, first_inputs: int, classes: int, separable: bool) -> nn.Module:
        def step(before: int, after: int) -> nn.Module:
            return (
                nn.Sequential(self.conv(before, before, 3, 1, before), self.conv(before, after))
                if separable
                else self.conv(before, after, 3)
            )

        box, width = max(first_inputs // 4, 64), max(first_inputs, min(classes, 100))
        boxes = nn.Sequential(self.conv(inputs, box, 3), self.conv(box, box, 3), nn.Conv2d(box, 64, 1))
        return Branches(boxes, nn.Sequential(step(inputs, width), step(width, width), nn.Conv2d(width, classes, 1)))


def squeeze_excite(width: int, reduction: int = 16) -> nn.Module:
    hidden = max(1, width // reduction)
    gate = [nn.AdaptiveAvgPool2d(1), nn.Conv2d(width, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, width, 1), nn.Sigmoid()]
    return Apply(lambda x, weigh: x * weigh(x), nn.Sequential(*gate))
