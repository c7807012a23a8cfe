"""Trains, scores, exports and runs YOLO models."""

import _yoke_launcher

from . import _core
from ._errors import Error, InputError, Stopped

__all__ = ["Error", "InputError", "Stopped"]
__version__ = _core.version()

_yoke_launcher.prepare_environment()
