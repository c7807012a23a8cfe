"""Blocks, heads and losses that are written in Python and train at native speed.

    @research.block
    def Gate(layer, x, kernel=3):
        return x * ops.sigmoid(layer.conv("cv", x, x.channels, kernel, act=False))

A model file can then have the layer `[-1, 1, Gate, [5]]`. The function computes nothing: it adds ops to a
graph, which yoke differentiates and runs on any back end. It is called once for each graph, and so for each
input shape, but never for a step. It must add the same parameters each time.
"""

from __future__ import annotations

import abc
import ast
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from os import PathLike, fspath
from typing import Any, ClassVar, NamedTuple, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike

from . import InputError, _core, ops
from .engine import Graph, Value

__all__ = ["Assigned", "Batch", "Head", "Layer", "Truth", "block", "describe", "head", "loss"]

_Block = TypeVar("_Block", bound=Callable[..., Value])
_Loss = TypeVar("_Loss", bound=Callable[["Batch"], Mapping[str, Value]])
_Head = TypeVar("_Head", bound="type[Head]")

registrations: list[tuple[Callable[..., None], tuple[Any, ...]]] = []
"""Each registration so far, as a function and its arguments, so that another rank's process can repeat them."""


def _checked_name(name: str) -> str:
    if not re.fullmatch(r"\w+(\.\w+)*", name, re.ASCII):
        raise InputError(f"a name has letters, digits, underscores and inner dots, unlike {name!r}")
    return name


def _python_argument(text: str | list[str]) -> Any:
    if isinstance(text, list):
        return [_python_argument(item) for item in text]
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError):
        return text


class Layer:
    """One use of a block or a head in a model. It makes the weights, and names them after their place.

    Attributes:
        path: Such as "model.4". The weights' names start with it.
        repeats: The layer's number after scaling by depth, for a block that was registered with `repeats=True`.
        classes: The model's number of classes.
        training: Whether this graph trains. Otherwise it predicts.
        graph: The model's graph, for constants.
    """

    def __init__(self, handle: _core.LayerHandle) -> None:
        self._handle = handle
        self.graph = Graph._around(handle.graph)
        self.path = handle.path
        self.repeats = handle.repeats
        self.classes = handle.classes
        self.training = handle.training
        self._inputs = [Value(self.graph, index) for index in handle.inputs]

    def scaled(self, channels: int) -> int:
        """A channel count from the model file, scaled by the model's width. Other methods scale nothing."""
        return self._handle.scaled(channels)

    def module(self, name: str, module: str, x: Value | Sequence[Value], *args: Any, repeats: int = 1) -> Value:
        """Adds any module that a model file can name, with the arguments that it takes there.

        For example, `layer.module("m", "C2f", x, 64, True, repeats=2)` or `layer.module("fc", "nn.Linear", x, 16)`.
        With the name "", the module's weights are named as the layer's own.
        """
        inputs = [self._map_id(value) for value in ([x] if isinstance(x, Value) else x)]
        texts = [[str(item) for item in arg] if isinstance(arg, list | tuple) else str(arg) for arg in args]
        return Value(self.graph, self._handle.module(name and _checked_name(name), module, inputs, texts, repeats))

    def conv(
        self,
        name: str,
        x: Value,
        channels: int,
        kernel: int | tuple[int, int] = 1,
        stride: int = 1,
        *,
        groups: int = 1,
        act: bool | str = True,
    ) -> Value:
        """Adds a `Conv`: a convolution, a batch norm and an activation, which can be such as "nn.ReLU()"."""
        dilation = [1] if self._handle.conv_takes_dilation else []
        return self.module(name, "Conv", x, channels, kernel, stride, None, groups, *dilation, act)

    def parameter(
        self, name: str, shape: Sequence[int], start: ArrayLike = 0.0, *, spread: float = 0.0, decay: bool = False
    ) -> Value:
        """Adds a trained tensor, which starts at `start` plus seeded uniform noise within ±`spread`.

        With `decay` it gets weight decay, as filters do. It is float32 even when the model runs in 16 bits.
        """
        array = np.asarray(start, dtype=np.float64)
        starts = (np.broadcast_to(array, shape) if array.size > 1 else array).ravel().tolist()
        return Value(self.graph, self._handle.parameter(_checked_name(name), list(shape), starts, spread, decay))

    def _map_id(self, value: Value) -> int:
        """Maps go between modules in the model's own precision, which an op with a parameter may have widened."""
        self.graph._id(value)
        return value.astype(self._inputs[0].dtype)._id

    def _call(self, function: Callable[..., Any]) -> Any:
        arguments = [_python_argument(text) for text in self._handle.arguments]
        return function(self, self._inputs[0] if len(self._inputs) == 1 else list(self._inputs), *arguments)


class Truth(NamedTuple):
    """A batch's ground truth. Every image is padded with zeros to the same number of boxes."""

    boxes: Value
    """[image, box, 4]: the centre and size, in pixels."""
    classes: Value
    """[image, box, class]: one-hot."""
    mask: Value
    """[image, box, 1]: 1 for a real box."""


class Assigned(NamedTuple):
    """What task-aligned assignment gave each cell. A background cell has zeros."""

    boxes: Value
    """[image, cell, 4]: the centre and size of its object, in pixels."""
    classes: Value
    """[image, cell, class]: that object's class, one-hot."""
    weights: Value
    """[image, cell, 1]: how well the cell fits its object. It is also the target of that class's score."""


def _join_cells(maps: Sequence[Value]) -> Value:
    rows = [ops.reshape(x, (0, -1, x.channels)) for x in maps]
    return rows[0] if len(rows) == 1 else ops.concat(rows, 1)


class Batch:
    """A head's outputs for one batch and, in a loss, that batch's labels. Values are at least float32.

    Cells are numbered by level, row and column.
    """

    def __init__(self, handle: _core.BatchHandle) -> None:
        self._handle = handle
        self.graph = Graph._around(handle.graph)

    def _values(self, ids: Sequence[int]) -> list[Value]:
        return [ops.upcast(Value(self.graph, index)) for index in ids]

    @cached_property
    def maps(self) -> list[Value]:
        """The head's output for each level. For YOLOv8 and later, these are the class logits."""
        return self._values(self._handle.maps())

    @cached_property
    def layers(self) -> list[Value]:
        """The output of each of the model's layers before the head."""
        return self._values(self._handle.layers())

    @property
    def image_size(self) -> tuple[int, int]:
        """The height and width of the batch's images."""
        return self._handle.image_size()

    @property
    def strides(self) -> list[int]:
        """The pixels between two cells of each level."""
        return [self.image_size[0] // x.shape[1] for x in self.maps]

    @property
    def hyperparameters(self) -> dict[str, float]:
        """This run's values of the head's and the loss's hyperparameters."""
        return self._handle.hyperparameters()

    @cached_property
    def truth(self) -> Truth:
        """The labels."""
        return Truth(*self._values(self._handle.padded_targets()))

    def normalizer(self, positives: Value) -> Value:
        """What to divide a sum over positives by: their sum, but at least 1, and with no gradient.

        With synchronised batch norm it covers all ranks, so that their number does not change the loss.
        """
        return Value(self.graph, self._handle.normalizer(self.graph._id(positives)))

    def _box_maps(self) -> list[Value]:
        maps = self._values(self._handle.box_maps())
        if not maps or self._handle.is_rotated():
            raise InputError("boxes, logits and assigned are for the upright, anchor-free heads of YOLOv8 and later")
        return maps

    @cached_property
    def logits(self) -> Value:
        """[image, cell, class]: the class logits of an anchor-free built-in head."""
        self._box_maps()
        return _join_cells(self.maps)

    @cached_property
    def boxes(self) -> Value:
        """[image, cell, 4]: the centre and size, in pixels, of the boxes of an anchor-free built-in head."""
        levels = []
        for sides, stride in zip(self._box_maps(), self.strides, strict=True):
            if sides.channels > 4:
                # Each distance is the mean of a distribution over bins. Reductions are slowest on the last axis.
                bins = ops.softmax(ops.transpose(ops.reshape(sides, (0, -1, sides.channels // 4))), 1)
                sides = ops.reshape(ops.sum(bins * ops.arange_like(bins, 1), 1), (*sides.shape[:3], 4))
            before, after = sides[..., :2], sides[..., 2:]
            shift = (after - before) * 0.5 + 0.5
            x, y = shift[..., :1] + ops.arange_like(sides, 2), shift[..., 1:] + ops.arange_like(sides, 1)
            levels.append(ops.concat([x, y, before + after]) * stride)
        return _join_cells(levels)

    @cached_property
    def assigned(self) -> Assigned:
        """The targets that an anchor-free built-in head's own assigner chose. They have no gradient."""
        self._box_maps()
        (rows,) = self._values([self._handle.target_rows()])
        ids = self._handle.assignment()

        def by_image(name: str) -> Value:
            # The assigner numbers the cells by level first, and then by image.
            flat, levels, first = Value(self.graph, ids[name]).astype(rows.dtype), [], 0
            for images, height, width, _ in (x.shape for x in self.maps):
                levels.append(ops.reshape(flat[first : first + images * height * width], (images, -1)))
                first += images * height * width
            return ops.concat(levels)[..., None]

        matches = by_image("matches")
        # A row of the targets is the image, the class, and the box in fractions of the image's sides.
        objects = ops.reshape(ops.gather(rows, ops.reshape(matches, (-1, 1)), 0), (*matches.shape[:2], -1))
        height, width = self.image_size
        is_positive = matches >= 0
        classes = ops.one_hot(objects[..., 1], self.maps[0].channels) * is_positive
        return Assigned(objects[..., 2:] * [width, height, width, height], classes, by_image("weights") * is_positive)


class Head(abc.ABC):
    """A detector's last layer, with its loss and decoding. Derive a class from this, and mark it with `@head`.

    One instance serves every graph, so it must keep no graph values.
    """

    terms: ClassVar[Sequence[str]]
    """The names of the loss's terms, for the log, results.csv and the report."""
    hyperparameters: ClassVar[Mapping[str, float]] = {}
    """The loss's hyperparameters, and their defaults."""

    build: Callable[..., Sequence[Value]]
    """The method `build(self, layer, x, *args)` is like a block, but returns a list with a map for each level."""

    @abc.abstractmethod
    def loss(self, batch: Batch) -> Mapping[str, Value]:
        """One number for each of `terms`, each a mean over the batch."""

    @abc.abstractmethod
    def decode(self, batch: Batch) -> tuple[Value, Value]:
        """Boxes of [image, prediction, 4], as centre and size in pixels, and scores of [image, prediction, class]."""


def _origin(code: Any) -> str:
    return f"{code.__module__}.{code.__qualname__}"


def _most_arguments(function: Callable[..., Any]) -> int:
    """How many a layer can give, after the `Layer` and the input."""
    kinds = [parameter.kind for parameter in inspect.signature(function).parameters.values()]
    if inspect.Parameter.VAR_POSITIONAL in kinds:
        return 16
    count = sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)
    if count < 2:
        raise TypeError(f"{_origin(function)} must take the layer and its input first, as in (layer, x, kernel=3)")
    return count - 2


def _checked_terms(terms: Sequence[str]) -> list[str]:
    if isinstance(terms, str) or not terms or len(set(terms)) < len(terms):
        raise InputError(f"the terms of a loss are a list of different names, not {terms!r}")
    return [_checked_name(term) for term in terms]


def _declared(hyperparameters: Mapping[str, float]) -> list[tuple[str, float]]:
    return [(_checked_name(name), float(value)) for name, value in hyperparameters.items()]


def _build_loss(
    function: Callable[[Batch], Mapping[str, Value]], terms: list[str], handle: _core.BatchHandle
) -> list[int]:
    batch = Batch(handle)
    result = function(batch)
    if not isinstance(result, Mapping) or set(result) != set(terms):
        raise TypeError(f"{_origin(function)} must return a dict with the terms {terms}, not {result!r}")
    return [batch.graph._id(result[term]) for term in terms]


def _add_block(function: Callable[..., Value], name: str, repeats: bool) -> None:
    def build(handle: _core.LayerHandle) -> list[int]:
        layer = Layer(handle)
        result = layer._call(function)
        if not isinstance(result, Value):
            raise TypeError(f"{_origin(function)} must return a graph value, not {result!r}")
        return [layer._map_id(result)]

    _core.add_block(_checked_name(name), _origin(function), build, _most_arguments(function), repeats)
    registrations.append((_add_block, (function, name, repeats)))


def _add_head(kind: type[Head], name: str) -> None:
    instance = kind()
    terms = _checked_terms(instance.terms)

    def build(handle: _core.LayerHandle) -> list[int]:
        layer = Layer(handle)
        maps = layer._call(instance.build)
        if not isinstance(maps, list | tuple) or not maps:
            raise TypeError(f"{_origin(kind)}.build must return a list with a map for each level, not {maps!r}")
        return [layer._map_id(value) for value in maps]

    def decode(handle: _core.BatchHandle) -> list[int]:
        batch = Batch(handle)
        boxes, scores = instance.decode(batch)
        return [batch.graph._id(boxes), batch.graph._id(scores)]

    most, build_loss = _most_arguments(instance.build), partial(_build_loss, instance.loss, terms)
    keys = _declared(instance.hyperparameters)
    _core.add_head(_checked_name(name), _origin(kind), build, most, decode, build_loss, terms, keys)
    registrations.append((_add_head, (kind, name)))


def _add_loss(
    function: Callable[[Batch], Mapping[str, Value]],
    name: str,
    terms: list[str],
    hyperparameters: list[tuple[str, float]],
    replaces: bool,
) -> None:
    _core.add_loss(_checked_name(name), partial(_build_loss, function, terms), terms, hyperparameters, replaces)
    registrations.append((_add_loss, (function, name, terms, hyperparameters, replaces)))


@overload
def block(function: _Block, /, *, name: str | None = None, repeats: bool = False) -> _Block: ...
@overload
def block(*, name: str | None = None, repeats: bool = False) -> Callable[[_Block], _Block]: ...
def block(function: Any = None, /, *, name: str | None = None, repeats: bool = False) -> Any:
    """Makes `function(layer, x, *args)` a module that model files can name, by default under its own name.

    `x` is the input map, or a list if the layer reads several, and `args` are the layer's arguments. A layer's
    number repeats the whole block, unless `repeats` is true: then the block finds it in `layer.repeats`.
    Registering a name again replaces the block, wherever a model is opened or trained from then on.
    """
    if function is None:
        return partial(block, name=name, repeats=repeats)
    _add_block(function, name or function.__name__, repeats)
    return function


def head(kind: _Head, /) -> _Head:
    """Makes a class that derives from `Head` a last layer that model files can name, under the class's name."""
    _add_head(kind, kind.__name__)
    return kind


def loss(
    *,
    terms: Sequence[str],
    hyperparameters: Mapping[str, float] | None = None,
    replaces: bool = False,
    name: str | None = None,
) -> Callable[[_Loss], _Loss]:
    """Makes `function(batch)` a loss for any head, which a model file chooses with `custom_loss: NAME`.

    The function returns a dict with one number for each of `terms`, each a mean over the batch. These are added
    to the head's own terms or, with `replaces`, take their place. `hyperparameters` are new keys and their
    defaults. Only training needs the function, so the weights predict and export without it.
    """

    def register(function: _Loss) -> _Loss:
        _add_loss(
            function, name or function.__name__, _checked_terms(terms), _declared(hyperparameters or {}), replaces
        )
        return function

    return register


def describe(model: str | PathLike[str], imgsz: int = 640, batch: int = 1, half: bool = False) -> list[str]:
    """Every op of a training step, in order, with its operands' types and its layer.

    `model` is a model file or a built-in name. With `half`, it is built in bfloat16, as for a GPU.
    """
    return _core.describe_step(fspath(model), imgsz, batch, half)
