"""yoke's graphs: build one from ops, differentiate it, and run it on arrays.

    graph = Graph()
    x = graph.input("x", (8, 64))
    loss = ops.sum(ops.softmax(x * 2, 1) ** 2)
    (dx,) = grad(loss, [x])
    value, slope = evaluate([loss, dx], {"x": array})

Building a graph computes nothing. Shapes are fixed, maps are NHWC, and every value is floating point.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from types import EllipsisType
from typing import Any, NoReturn, TypeAlias, Union

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import InputError, _core

__all__ = ["Graph", "Operand", "Program", "Value", "evaluate", "grad"]

Operand: TypeAlias = Union["Value", float, Sequence[float], NDArray[Any]]
"""A graph value, a number, or a small array, which becomes a constant."""
_Index: TypeAlias = int | slice | EllipsisType | None


def _dtype_name(dtype: DTypeLike) -> str:
    return "bfloat16" if dtype == "bfloat16" else np.dtype(dtype).name


class Graph:
    """A static dataflow graph. Every op on its values adds a node to it."""

    def __init__(self) -> None:
        self._handle = _core.GraphHandle()
        self._inputs: dict[str, Value] = {}

    @classmethod
    def _around(cls, handle: _core.GraphHandle) -> Graph:
        graph = cls()
        graph._handle = handle
        return graph

    def input(self, name: str, shape: Sequence[int], dtype: DTypeLike = "float32") -> Value:
        """A value whose data is given, under `name`, each time that the graph runs."""
        if _dtype_name(dtype) == "bfloat16":
            raise InputError("NumPy has no bfloat16; make the input float32, and cast it")
        self._inputs[name] = Value(self, self._handle.input(name, _dtype_name(dtype), list(shape) or [1]))
        return self._inputs[name]

    def constant(self, values: ArrayLike, dtype: DTypeLike = "float32") -> Value:
        """A small array that is part of the graph."""
        array = np.atleast_1d(np.asarray(values, dtype=np.float64))
        return Value(self, self._handle.constant(_dtype_name(dtype), array.shape, array.ravel().tolist()))

    def full(self, shape: Sequence[int], value: float, dtype: DTypeLike = "float32") -> Value:
        """A value whose elements all equal `value`."""
        return Value(self, self._handle.constant(_dtype_name(dtype), list(shape) or [1], [float(value)]))

    def _id(self, value: object) -> int:
        if not isinstance(value, Value):
            raise TypeError(f"expected a graph value, not {type(value).__name__}")
        if value.graph is not self:
            raise InputError(f"{value} belongs to another graph; a block cannot keep values from call to call")
        return value._id


class Value:
    """A tensor of a graph. It has a shape and a type, but no data until the graph runs.

    The arithmetic operators, `**`, `@`, comparisons and slicing work as in NumPy. A comparison gives a mask
    of 0 and 1, and `&`, `|` and `~` combine masks. `yoke.ops` has the other functions.
    """

    # With this, NumPy leaves `array * value` to __rmul__.
    __array_ufunc__ = None

    def __init__(self, graph: Graph, index: int) -> None:
        dtype, shape = graph._handle.type(index)
        self.graph = graph
        self.dtype: str = dtype
        self.shape: tuple[int, ...] = tuple(shape)
        self._id = index

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def channels(self) -> int:
        """The size of the last axis."""
        return self.shape[-1]

    def astype(self, dtype: DTypeLike) -> Value:
        """The same values in another floating-point type."""
        return Value(self.graph, self.graph._handle.cast(self._id, _dtype_name(dtype)))

    def __repr__(self) -> str:
        return f"Value({self.dtype}, shape={self.shape})"

    def __bool__(self) -> NoReturn:
        raise TypeError("a graph value has no data yet, so Python cannot branch on it; use yoke.ops.where")

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("a graph value has no data yet; use the functions of yoke.ops, or yoke.engine.evaluate")

    def __getitem__(self, index: _Index | tuple[_Index, ...]) -> Value:
        items = list(index) if isinstance(index, tuple) else [index]
        if not all(item is None or item is ... or isinstance(item, int | np.integer | slice) for item in items):
            raise TypeError("an index is a whole number, a slice, ... or None; to pick by values, use yoke.ops.gather")
        spare = self.ndim - sum(item is not None and item is not ... for item in items)
        if spare < 0 or items.count(...) > 1:
            raise IndexError(f"too many indices for {self}")
        rest = items.index(...) if ... in items else len(items)
        items[rest : rest + 1] = [slice(None)] * spare

        result, axis, shape = self, 0, []
        for item in items:
            if item is None or item is ...:
                shape.append(1)
                continue
            positions = range(self.shape[axis])[item]
            if isinstance(positions, int):
                positions = range(positions, positions + 1)
            elif positions.step != 1 or not positions:
                raise IndexError("a slice of a graph value has a step of 1, and is not empty")
            else:
                # In a reshape, 0 keeps a side, which an ONNX file then reads as it runs.
                shape.append(0 if len(shape) == axis else len(positions))
            result = _apply("slice", [result], [axis, positions.start, len(positions)])
            axis += 1
        return result if shape == [0] * self.ndim else _apply("reshape", [result], shape or [1])

    def __add__(self, other: Operand) -> Value:
        return _combine("add", self, other)

    def __radd__(self, other: Operand) -> Value:
        return _combine("add", other, self)

    def __sub__(self, other: Operand) -> Value:
        return _combine("subtract", self, other)

    def __rsub__(self, other: Operand) -> Value:
        return _combine("subtract", other, self)

    def __mul__(self, other: Operand) -> Value:
        return _combine("multiply", self, other)

    def __rmul__(self, other: Operand) -> Value:
        return _combine("multiply", other, self)

    def __truediv__(self, other: Operand) -> Value:
        return _combine("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return _combine("divide", other, self)

    def __pow__(self, other: Operand) -> Value:
        is_square = isinstance(other, int | float) and other == 2
        return _apply("square", [self]) if is_square else _combine("pow", self, other)

    def __rpow__(self, other: Operand) -> Value:
        return _combine("pow", other, self)

    def __matmul__(self, other: Operand) -> Value:
        return _matmul(self, other)

    def __rmatmul__(self, other: Operand) -> Value:
        return _matmul(other, self)

    def __neg__(self) -> Value:
        return _apply("negate", [self])

    def __abs__(self) -> Value:
        return _apply("abs", [self])

    def __lt__(self, other: Operand) -> Value:
        return _combine("less", self, other)

    def __le__(self, other: Operand) -> Value:
        return _combine("less_equal", self, other)

    def __gt__(self, other: Operand) -> Value:
        return _combine("less", other, self)

    def __ge__(self, other: Operand) -> Value:
        return _combine("less_equal", other, self)

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return _combine("equal", self, other)

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return _combine("not_equal", self, other)

    def __and__(self, other: Value) -> Value:
        return self * other

    def __or__(self, other: Value) -> Value:
        return _combine("maximum", self, other)

    def __invert__(self) -> Value:
        return 1 - self


def _graph_of(operands: Sequence[object]) -> Graph:
    for operand in operands:
        if isinstance(operand, Value):
            return operand.graph
    raise TypeError("at least one operand must be a graph value; Graph.input and Graph.constant make those")


def _apply(op: str, operands: Sequence[Value | float], settings: Sequence[int] = ()) -> Value:
    graph = _graph_of(operands)
    ids = [operand if isinstance(operand, float) else graph._id(operand) for operand in operands]
    return Value(graph, graph._handle.apply(op, ids, [operator.index(setting) for setting in settings]))


def _in_one_type(operands: Sequence[Operand]) -> list[Value | float]:
    """Numbers become floats and arrays constants, and values of different types are cast to a wider one."""
    graph = _graph_of(operands)
    dtypes = {operand.dtype for operand in operands if isinstance(operand, Value)}
    dtype = dtypes.pop() if len(dtypes) == 1 else "float64" if "float64" in dtypes else "float32"

    def convert(operand: Operand) -> Value | float:
        if isinstance(operand, Value):
            return operand.astype(dtype) if operand.dtype != dtype else operand
        array = np.asarray(operand)
        if array.dtype.kind not in "biuf":
            raise TypeError(f"an operand is a graph value, a number or an array, not {type(operand).__name__}")
        return graph.constant(array, dtype) if array.ndim else float(array)

    return [convert(operand) for operand in operands]


def _combine(op: str, *operands: Operand) -> Value:
    values = [operand for operand in operands if isinstance(operand, Value)]
    if op in ("add", "multiply") and len(values) == 2:
        # These kernels read a float32 parameter for each channel of a 16-bit map as it is.
        for x, other in (values, values[::-1]):
            if x.dtype.endswith("16") and (other.dtype, other.shape) == ("float32", (x.channels,)):
                return _apply(op, values)
    return _apply(op, _in_one_type(operands))


def _matmul(first: Operand, second: Operand) -> Value:
    a, b = _in_one_type([first, second])
    if not isinstance(a, Value) or not isinstance(b, Value) or min(a.ndim, b.ndim) < 2:
        raise InputError("a matrix product needs two operands of at least two axes")
    if a.ndim > 2 and b.ndim == 2:
        # One product of all rows costs less than a copy of the matrix for each.
        rows = _apply("matmul", [_apply("reshape", [a], [-1, a.channels]), b])
        return _apply("reshape", [rows], [*a.shape[:-1], b.channels])
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return _apply("matmul", [_apply("broadcast", [x], [*batch, *x.shape[-2:]]) for x in (a, b)])


def grad(output: Value, wanted: Sequence[Value], seed: Value | None = None) -> list[Value]:
    """The gradient of `output` with respect to each of `wanted`, as more values of the same graph.

    `seed` is the gradient of `output` itself. By default it is all ones, which differentiates the sum of the
    output's elements. A value that the output does not depend on gets zeros.
    """
    graph = _graph_of([output])
    ids = graph._handle.grad(output._id, _ids(graph, wanted), None if seed is None else graph._id(seed))
    return [Value(graph, index) for index in ids]


def _ids(graph: Graph, values: Sequence[Value]) -> list[int]:
    if isinstance(values, Value):
        raise TypeError("expected a list of graph values; put brackets around a single one")
    return [graph._id(value) for value in values]


class Program:
    """Some values of a graph, planned once on a device so that they can be computed many times.

    `device` is "cpu", a GPU's number, or None for a GPU if there is one. 0 `threads` means one for each core.
    """

    def __init__(self, outputs: Sequence[Value], device: str | int | None = "cpu", threads: int = 0) -> None:
        graph = _graph_of([outputs] if isinstance(outputs, Value) else outputs)
        _ids(graph, outputs)
        self._outputs = [value.astype("float32") if value.dtype == "bfloat16" else value for value in outputs]
        self._inputs = dict(graph._inputs)
        name = "" if device is None else str(device)
        self._compiled = graph._handle.compile(_ids(graph, self._outputs), name, threads)

    def __call__(self, inputs: Mapping[str, Any] | None = None, /, **named: Any) -> list[NDArray[Any]]:
        """Runs the program, and returns a new NumPy array for each output.

        Each input of the graph is given by name, as a NumPy array or as any DLPack array in host memory, such
        as a PyTorch tensor. It must have the input's shape, and is converted to the input's type.
        """
        given = {**(inputs or {}), **named}
        if given.keys() != self._inputs.keys():
            raise InputError(f"the graph's inputs are {sorted(self._inputs)}, but {sorted(given)} were given")
        results = self._compiled.run({name: self._bytes_of(name, array) for name, array in given.items()})
        return [data.view(value.dtype).reshape(value.shape) for data, value in zip(results, self._outputs, strict=True)]

    def _bytes_of(self, name: str, given: Any) -> NDArray[np.uint8]:
        is_foreign = hasattr(given, "__dlpack__") and not isinstance(given, np.ndarray)
        array = np.atleast_1d(np.from_dlpack(given) if is_foreign else given)
        wanted = self._inputs[name]
        if array.shape != wanted.shape:
            raise InputError(f"the input {name} has the shape {wanted.shape}, not {array.shape}")
        return array.astype(wanted.dtype, order="C", casting="same_kind", copy=False).reshape(-1).view(np.uint8)


def evaluate(
    outputs: Sequence[Value], inputs: Mapping[str, Any] | None = None, device: str | int | None = "cpu"
) -> list[NDArray[Any]]:
    """Plans and runs a `Program` once."""
    return Program(outputs, device)(inputs)
