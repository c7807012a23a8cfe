"""C++ plugins."""

import os

from . import _core

#: The files that have been loaded, which the processes of other ranks must load too.
loaded: list[str] = []


def load_plugin(path: str | os.PathLike[str], /) -> None:
    """Adds the ops, modules, heads and tasks of a C++ plugin."""
    _core.load_plugin(path)
    loaded.append(os.path.abspath(path))
