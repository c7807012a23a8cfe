"""The functions of graph values. Each runs on every back end, has PyTorch's gradient, and exports to ONNX.

They differ from NumPy's in three ways. A reduction keeps its axes, with size 1. Masks and indices are
floating-point values. Maps are [image, row, column, channel].
"""

from __future__ import annotations

import operator
from collections.abc import Sequence

from . import InputError
from .engine import Operand, Value, _apply, _combine, _in_one_type

Axes = int | Sequence[int] | None


def _axis(x: Value, axis: int) -> int:
    if not -x.ndim <= operator.index(axis) < x.ndim:
        raise InputError(f"{x} has no axis {axis}")
    return axis % x.ndim


def _reduce(op: str, x: Value, axis: Axes) -> Value:
    if axis is None:
        return _apply(f"{op}_all", [x])
    return _apply(op, [x], [_axis(x, one) for one in (axis if isinstance(axis, Sequence) else [axis])])


def exp(x: Value) -> Value:
    """e to the power of x."""
    return _apply("exp", [x])


def log(x: Value) -> Value:
    """The natural logarithm."""
    return _apply("log", [x])


def log1p(x: Value) -> Value:
    """log(1 + x), which stays accurate near 0."""
    return _apply("log1p", [x])


def sqrt(x: Value) -> Value:
    """The square root."""
    return _apply("sqrt", [x])


def atan(x: Value) -> Value:
    """The inverse tangent."""
    return _apply("atan", [x])


def floor(x: Value) -> Value:
    """Rounds down. The gradient is 0."""
    return _apply("floor", [x])


def sign(x: Value) -> Value:
    """-1, 0 or 1. The gradient is 0."""
    return _apply("sign", [x])


def softplus(x: Value) -> Value:
    """log(1 + exp(x)), without overflow."""
    return _apply("softplus", [x])


def activate(x: Value, activation: str) -> Value:
    """Any activation, as a model file writes it: "nn.SiLU()" or "nn.LeakyReLU(0.1)"."""
    return _apply(activation, [x])


def sigmoid(x: Value) -> Value:
    """1 / (1 + exp(-x))."""
    return activate(x, "nn.Sigmoid()")


def relu(x: Value) -> Value:
    """max(x, 0)."""
    return activate(x, "nn.ReLU()")


def silu(x: Value) -> Value:
    """x * sigmoid(x)."""
    return activate(x, "nn.SiLU()")


def minimum(a: Operand, b: Operand) -> Value:
    """The lesser of each pair. Equal operands each get half of the gradient."""
    return _combine("minimum", a, b)


def maximum(a: Operand, b: Operand) -> Value:
    """The greater of each pair. Equal operands each get half of the gradient."""
    return _combine("maximum", a, b)


def clamp(x: Value, low: Operand | None = None, high: Operand | None = None) -> Value:
    """Limits x to the bounds that are given."""
    x = x if low is None else _combine("clamp_min", x, low)
    return x if high is None else _combine("clamp_max", x, high)


def where(mask: Value, a: Operand, b: Operand) -> Value:
    """`a` where the mask is not 0, and `b` elsewhere.

    As in PyTorch, `where(x > 0, log(x), 0)` has a NaN gradient at 0, so write `log(where(x > 0, x, 1))`.
    """
    return _combine("where", mask, a, b)


def binary_cross_entropy_with_logits(logits: Value, targets: Operand) -> Value:
    """The loss of each element, with no reduction."""
    return _combine("bce_with_logits", logits, targets)


def detach(x: Value) -> Value:
    """The same value, through which no gradient flows."""
    return _apply("detach", [x])


def upcast(x: Value) -> Value:
    """Casts a 16-bit value to float32, and leaves any other as it is."""
    return x.astype("float32") if x.dtype.endswith("16") else x


def sum(x: Value, axis: Axes = None) -> Value:
    """The sum along the axes. Without any, it is over all elements, and has the shape (1,)."""
    return _reduce("sum", x, axis)


def mean(x: Value, axis: Axes = None) -> Value:
    """The mean along the axes. Without any, it is over all elements, and has the shape (1,)."""
    return _reduce("mean", x, axis)


def max(x: Value, axis: int | Sequence[int]) -> Value:
    """The maximum along the axes. The gradient goes to the first of equal values."""
    return _reduce("max", x, list(axis) if isinstance(axis, Sequence) else [axis])


def min(x: Value, axis: int | Sequence[int]) -> Value:
    """The minimum along the axes. The gradient goes to the first of equal values."""
    return _reduce("min", x, list(axis) if isinstance(axis, Sequence) else [axis])


def argmax(x: Value, axis: int) -> Value:
    """The position of the first maximum along the axis."""
    return _apply("argmax", [x], [_axis(x, axis)])


def argmin(x: Value, axis: int) -> Value:
    """The position of the first minimum along the axis."""
    return _apply("argmin", [x], [_axis(x, axis)])


def softmax(x: Value, axis: int) -> Value:
    """exp(x), divided by its sum along the axis."""
    return _apply("softmax", [x], [_axis(x, axis)])


def log_softmax(x: Value, axis: int) -> Value:
    """The logarithm of the softmax, without overflow."""
    return _apply("log_softmax", [x], [_axis(x, axis)])


def gather(x: Value, indices: Value, axis: int) -> Value:
    """As numpy.take_along_axis, but an index that is out of range, such as -1, gives 0."""
    return _apply("gather", [x, indices.astype(upcast(x).dtype)], [_axis(x, axis)])


def one_hot(indices: Value, classes: int) -> Value:
    """Adds a last axis, which is 1 at the index and 0 elsewhere."""
    return _apply("one_hot", [indices], [classes])


def arange_like(x: Value, axis: int) -> Value:
    """0, 1, 2 and so on along one axis of x, with a size of 1 on the others. It is at least float32."""
    return _apply("arange_like", [x], [_axis(x, axis)])


def reshape(x: Value, shape: Sequence[int]) -> Value:
    """The same elements in another shape, where 0 keeps a side and -1 takes what is left."""
    return _apply("reshape", [x], shape)


def transpose(x: Value, order: Sequence[int] | None = None) -> Value:
    """Axis i of the result is axis `order[i]` of x. Without an order, it swaps the last two axes."""
    order = [*range(x.ndim - 2), -1, -2] if order is None else order
    return _apply("transpose", [x], [_axis(x, axis) for axis in order])


def broadcast_to(x: Value, shape: Sequence[int]) -> Value:
    """Repeats x up to the shape, by NumPy's rules."""
    return _apply("broadcast", [x], shape)


def pad(x: Value, widths: Sequence[tuple[int, int]]) -> Value:
    """Adds zeros. `widths` has, for each axis, how many go before and after it."""
    return _apply("pad", [x], [before for before, _ in widths] + [after for _, after in widths])


def concat(values: Sequence[Value], axis: int = -1) -> Value:
    """Joins values along an axis. Along the last, which is the channels, that needs no copy."""
    pieces = [piece for piece in _in_one_type(values) if isinstance(piece, Value)]
    if len(pieces) != len(values):
        raise TypeError("concat joins graph values, not numbers")
    order = list(range(pieces[0].ndim))
    axis = _axis(pieces[0], axis)
    if axis == order[-1]:
        return _apply("concat", pieces)
    order[axis], order[-1] = order[-1], axis
    return transpose(_apply("concat", [transpose(piece, order) for piece in pieces]), order)


def conv2d(x: Value, weight: Value, stride: int = 1, padding: int = 0, dilation: int = 1, groups: int = 1) -> Value:
    """Convolves a map with a filter of [out channel, row, column, in channel]."""
    return _apply("conv2d", [x, weight.astype(x.dtype)], [stride, padding, dilation, groups])


def max_pool(x: Value, size: int, stride: int | None = None, padding: int = 0) -> Value:
    """The maximum over square windows of a map. The stride defaults to the size."""
    return _apply("max_pool", [x], [size, size if stride is None else stride, padding])


def avg_pool(x: Value, size: int, stride: int | None = None, padding: int = 0) -> Value:
    """The mean over square windows of a map, with the padding counted. The stride defaults to the size."""
    return _apply("avg_pool", [x], [size, size if stride is None else stride, padding])


def upsample(x: Value, factor: int) -> Value:
    """Repeats each pixel of a map `factor` times down and across."""
    return _apply("upsample", [x], [factor])
