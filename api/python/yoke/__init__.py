"""Trains, scores, exports and runs YOLO models."""

from . import _core
from ._errors import Error, InputError, Stopped

__all__ = ["Error", "InputError", "Stopped"]
__version__ = _core.version()
