"""The parts of a result. Each holds one NumPy array, `data`, and has views of it under Ultralytics' names."""

from __future__ import annotations

import builtins
import copy
import operator
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._errors import InputError


class OnHost:
    """Results are always in the host's memory, so moving them there does nothing."""

    def cpu(self) -> Self:
        return self

    def to(self, device: object) -> Self:
        if str(device) != "cpu":
            raise InputError(f"results are NumPy arrays, which cannot move to {device}; use torch.as_tensor")
        return self


class _LikeTensor(OnHost):
    def detach(self) -> Self:
        return self

    def clone(self) -> Self:
        return copy.copy(self)

    def numpy(self) -> Any:
        return np.asarray(self)

    def int(self) -> Array:
        return _array(np.asarray(self, np.int32))

    def long(self) -> Array:
        return _array(np.asarray(self, np.int64))

    def float(self) -> Array:
        return _array(np.asarray(self, np.float32))


class _Number(np.float32, _LikeTensor):
    """An element of an Array, for programs that write `box.conf[0].cpu().numpy()`."""

    def __repr__(self) -> str:
        return repr(np.float32(self.item()))


class Array(np.ndarray[Any, np.dtype[Any]], _LikeTensor):
    """A NumPy array that also has the few methods of a PyTorch tensor that programs call on results.

    So `boxes.xyxy.cpu().numpy()` and `boxes.id.int().tolist()` work as they do with Ultralytics.
    """

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return _Number(item) if type(item) is np.float32 else item

    def __str__(self) -> str:
        return str(self.numpy())

    # Iterating over boxes gives arrays of one element, and NumPy no longer takes those for numbers.

    def __int__(self) -> builtins.int:
        return int(self.item())

    def __float__(self) -> builtins.float:
        return float(self.item())

    def __index__(self) -> builtins.int:
        return operator.index(self.numpy().reshape(()) if self.size == 1 else self.numpy())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if self.size == 1 and spec else str(self)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        # A sum is a number, as it is for a plain array.
        return array[()] if array.ndim == 0 else array.view(Array)

    def __repr__(self) -> str:
        return repr(self.numpy())


def _array(values: ArrayLike) -> Array:
    return np.asarray(values).view(Array)


class _Part(OnHost):
    """Indexing and iterating give parts of the same type, with fewer objects."""

    _dimensions: ClassVar[int] = 2

    def __init__(self, data: ArrayLike, orig_shape: tuple[int, int]) -> None:
        self.data = self._with_rows(_array(data))
        #: The image's height and width.
        self.orig_shape = orig_shape

    def _with_rows(self, data: Array) -> Array:
        return _array(data[None]) if data.ndim == self._dimensions - 1 else data

    def _fractions(self, points: Array) -> Array:
        """Of values that are x and y in turn."""
        return _array(points / np.tile(np.array(self.orig_shape[::-1], np.float32), points.shape[-1] // 2))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: Any) -> Self:
        part = copy.copy(self)
        part.data = self._with_rows(_array(self.data[index]))
        return part

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))

    def numpy(self) -> Self:
        """Returns itself, since results are always NumPy arrays."""
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.data!r}, orig_shape={self.orig_shape})"


class _Rows(_Part):
    """A row for each object: its place, its identity if it is tracked, its confidence and its class."""

    _place_columns: ClassVar[int]

    def __init__(self, boxes: ArrayLike, orig_shape: tuple[int, int]) -> None:
        super().__init__(boxes, orig_shape)
        least = self._place_columns + 2
        if self.data.ndim != 2 or self.data.shape[1] not in (least, least + 1):
            raise InputError(f"the boxes must be rows of {least} or {least + 1} values, not of the shape {self.shape}")

    @property
    def is_track(self) -> bool:
        """Whether the objects have identities."""
        return self.shape[1] == self._place_columns + 3

    @property
    def id(self) -> Array | None:
        """Each object's identity across frames, or None unless they are tracked."""
        return _array(self.data[:, -3]) if self.is_track else None

    @property
    def conf(self) -> Array:
        """Each object's confidence."""
        return _array(self.data[:, -2])

    @property
    def cls(self) -> Array:
        """Each object's class number."""
        return _array(self.data[:, -1])


class Boxes(_Rows):
    """Upright boxes in the image's pixels, the most confident first."""

    _place_columns = 4

    @property
    def xyxy(self) -> Array:
        """Left, top, right and bottom."""
        return _array(self.data[:, :4])

    @property
    def xywh(self) -> Array:
        """The centre, the width and the height."""
        first, last = self.data[:, :2], self.data[:, 2:4]
        return _array(np.hstack([(first + last) / 2, last - first]))

    @property
    def xyxyn(self) -> Array:
        """`xyxy` in fractions of the image."""
        return self._fractions(self.xyxy)

    @property
    def xywhn(self) -> Array:
        """`xywh` in fractions of the image."""
        return self._fractions(self.xywh)


class OBB(_Rows):
    """Rotated boxes in the image's pixels, the most confident first."""

    _place_columns = 5

    @property
    def xywhr(self) -> Array:
        """The centre, the width, the height, and the angle of the width in radians."""
        return _array(self.data[:, :5])

    @property
    def xyxyxyxy(self) -> Array:
        """The corners, of the shape (n, 4, 2)."""
        return _array(_core.rotated_corners({"rotated": np.ascontiguousarray(self.data, np.float32)}))

    @property
    def xyxyxyxyn(self) -> Array:
        """The corners in fractions of the image."""
        return self._fractions(self.xyxyxyxy)

    @property
    def xyxy(self) -> Array:
        """The upright box around each."""
        corners = self.xyxyxyxy
        return _array(np.hstack([corners.min(axis=1), corners.max(axis=1)]))


class Keypoints(_Part):
    """`data` has the shape (n, keypoints, 3): x, y and confidence. Some models give no confidence."""

    _dimensions = 3

    @property
    def has_visible(self) -> bool:
        """Whether the keypoints have confidences."""
        return self.shape[-1] == 3

    @property
    def xy(self) -> Array:
        """In the image's pixels."""
        return _array(self.data[..., :2])

    @property
    def xyn(self) -> Array:
        """In fractions of the image."""
        return self._fractions(self.xy)

    @property
    def conf(self) -> Array | None:
        """The confidence that each keypoint is visible."""
        return _array(self.data[..., 2]) if self.has_visible else None


class Masks(_Part):
    """`data` has the shape (n, height, width), and is 0 or 1.

    As in Ultralytics, it has the size of the network's input, with any padding. With `retina_masks=True` it has the
    image's own size.
    """

    _dimensions = 3
    #: What the masks cover, in the image's pixels.
    _area: list[float] | None = None
    _traced: tuple[Array, list[np.ndarray[Any, Any]]] | None = None

    def _members(self) -> dict[str, Any]:
        cells = self.data if self.data.dtype == np.uint8 else self.data > 0.5
        return {"masks": np.ascontiguousarray(cells, np.uint8), "mask_area": self._area}

    @property
    def xy(self) -> list[np.ndarray[Any, Any]]:
        """For each mask, one polygon of the shape (corners, 2) in the image's pixels."""
        if self._traced is None or self._traced[0] is not self.data:
            self._traced = self.data, _core.mask_polygons(self._members(), self.orig_shape[1], self.orig_shape[0])
        return self._traced[1]

    @property
    def xyn(self) -> list[np.ndarray[Any, Any]]:
        """The same in fractions of the image."""
        return [self._fractions(_array(polygon)).numpy() for polygon in self.xy]


class Probs(_Part):
    """`data` has the probability of each class."""

    _dimensions = 1

    def __init__(self, probs: ArrayLike, orig_shape: tuple[int, int] = (0, 0)) -> None:
        super().__init__(probs, orig_shape)

    @property
    def top5(self) -> list[int]:
        """The five likeliest classes, best first."""
        return [int(index) for index in np.argsort(-self.data, kind="stable")[:5]]

    @property
    def top1(self) -> int:
        """The likeliest class."""
        return int(self.data.argmax())

    @property
    def top1conf(self) -> Any:
        """Its probability."""
        return self.data[self.top1]

    @property
    def top5conf(self) -> Array:
        """The probabilities of `top5`."""
        return _array(self.data[self.top5])
