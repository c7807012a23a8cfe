"""Turns the arguments and the sources that people pass into what the library takes."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InputError

Pixels = NDArray[np.uint8]


def keywords(arguments: Mapping[str, Any]) -> dict[str, str | list[str]]:
    """Each value as the command's `key=value` would have it."""
    return {name: _keyword(name, value) for name, value in arguments.items()}


def _keyword(name: str, value: Any) -> str | list[str]:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        raise InputError(f"{name}: expected a value or a list, not a dictionary")
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [_word(item) for item in value]
    return _word(value)


def _word(value: Any) -> str:
    return os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else str(value)


def pixels(image: Any) -> Pixels:
    """A contiguous array in BGR, BGRA or grey, from an array or a PIL image."""
    if _is_pil_image(image):
        if image.mode.startswith(("I", "F")):
            raise InputError(f"a PIL image must have 8 bits a channel, not the mode {image.mode}; give its file's path")
        colour = image if image.mode == "RGB" else image.convert("RGB")
        data = bytearray(colour.tobytes("raw", "BGR"))
        return np.frombuffer(data, np.uint8).reshape(image.height, image.width, 3)
    if not isinstance(image, np.ndarray):
        raise InputError(f"expected a path, a NumPy array or a PIL image, not {type(image).__name__}")
    if image.dtype != np.uint8:
        raise InputError(f"an image must be an array of uint8 from 0 to 255, not of {image.dtype}")
    if image.size == 0 or not (image.ndim == 2 or (image.ndim == 3 and image.shape[2] in (1, 3, 4))):
        raise InputError(f"an image must have the shape (height, width), with 1, 3 or 4 channels, not {image.shape}")
    return np.ascontiguousarray(image)


def _channels(image: Any) -> NDArray[Any]:
    """As `pixels`, but an array may have any channels and numbers. The library knows which of them a model takes."""
    if not isinstance(image, np.ndarray):
        return pixels(image)
    if image.dtype.kind not in "buif" or image.size == 0 or image.ndim not in (2, 3):
        raise InputError(
            f"an image must be numbers of the shape (height, width, channels), not {image.dtype} of {image.shape}"
        )
    is_known = image.dtype in (np.uint8, np.uint16, np.int16, np.float32)
    return np.ascontiguousarray(image, None if is_known else np.float64)


def _is_pil_image(image: Any) -> bool:
    # Whoever has such an image has imported PIL, and the same goes for PyTorch below.
    return "PIL.Image" in sys.modules and isinstance(image, sys.modules["PIL.Image"].Image)


def _tensor_images(tensor: Any) -> Pixels:
    values = tensor.detach().cpu().float().numpy()
    values = values[None] if values.ndim == 3 else values
    if values.ndim != 4 or values.shape[1] != 3 or not ((values >= 0) & (values <= 255)).all():
        raise InputError(
            f"a tensor must be RGB from 0 to 1, of the shape (batch, 3, height, width), not {values.shape}"
        )
    # As in Ultralytics, values above 1 show a range of 0 to 255.
    scale = 255 if values.max(initial=0) <= 1.001 and tensor.is_floating_point() else 1
    images: Pixels = np.rint(values * scale).astype(np.uint8)
    return images[:, ::-1].transpose(0, 2, 3, 1)


def sources(source: Any) -> list[tuple[str, NDArray[Any] | None]]:
    """Each input's path, and its pixels if it is in memory."""
    if source is None:
        raise InputError(
            "source is None; give a path or an image. cv2.imread returns None for a file that it cannot read"
        )
    if isinstance(source, str | os.PathLike | int | np.integer) and not isinstance(source, bool):
        return [(_word(source), None)]
    if "torch" in sys.modules and isinstance(source, sys.modules["torch"].Tensor):
        source = _tensor_images(source)
    is_batch = isinstance(source, np.ndarray) and (source.ndim == 4 or (source.ndim == 1 and source.dtype.kind in "OU"))
    if is_batch or isinstance(source, list | tuple) or hasattr(source, "__next__") and not hasattr(source, "read"):
        return [one for item in source for one in _listed(item)]
    name = getattr(source, "filename", "")
    return [(_word(name) if isinstance(name, str | os.PathLike) else "", _channels(source))]


def _listed(item: Any) -> list[tuple[str, NDArray[Any] | None]]:
    if isinstance(item, list | tuple):
        raise InputError("source: expected a list of paths or images, not a list of lists")
    return sources(item)
