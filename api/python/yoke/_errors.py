"""The exceptions. Their text is what the command prints after "yoke: "."""


class Error(RuntimeError):
    """A failure, such as a full disk or a run that has diverged. All of yoke's exceptions derive from it."""

    __module__ = "yoke"


class InputError(Error, ValueError):
    """Something that the caller can correct, such as an argument or a file."""

    __module__ = "yoke"


class Stopped(Error):
    """Work was stopped from outside. For training, the text says how to resume it."""

    __module__ = "yoke"
