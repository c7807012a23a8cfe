"""In a wheel this file is cloudpickle's own module, so that the package needs only NumPy."""

from cloudpickle import dumps

__all__ = ["dumps"]
