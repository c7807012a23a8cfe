"""Runs the library's long calls so that Python still shows their log, calls callbacks and hears Ctrl-C."""

from __future__ import annotations

import contextlib
import os
import queue
import sys
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from . import _core

T = TypeVar("T")
#: Takes an event of api/train_events.h, and returns whether training should finish after this epoch.
Send = Callable[[str], bool]

_SECONDS_BETWEEN_LOOKS = 0.1
_SECONDS_BETWEEN_PROGRESS_LINES = 30


class Console:
    """Prints what one call says on standard error, as the command does. Unless verbose, it prints only warnings."""

    def __init__(self, verbose: object = True) -> None:
        self.mailbox = _core.Mailbox()
        self._verbose = bool(verbose)
        self._bar_width = 0
        self._last_progress = time.monotonic()

    def flush(self) -> None:
        lines, progress = self.mailbox.take()
        for line in lines:
            self.say(line)
        if progress and self._verbose:
            self._show_progress(progress)

    def say(self, line: str) -> None:
        if self._verbose or line.startswith("Warning"):
            self.clear_bar()
            _write(line + "\n")
            self._last_progress = time.monotonic()

    def clear_bar(self) -> None:
        if self._bar_width:
            _write("\r" + " " * self._bar_width + "\r")
            self._bar_width = 0

    def _show_progress(self, text: str) -> None:
        columns = _columns()
        if columns:
            # Text that reached the last column would wrap, and could then not be cleared.
            text = text[: columns - 1]
            _write("\r" + text.ljust(self._bar_width))
            self._bar_width = len(text)
        elif time.monotonic() - self._last_progress >= _SECONDS_BETWEEN_PROGRESS_LINES:
            self.say(text)


def _write(text: str) -> None:
    # A standard error that is closed or absent must not end a run.
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(text)
        sys.stderr.flush()


def _columns() -> int:
    """The width of a terminal or a notebook, where a line can be redrawn; otherwise 0."""
    if "ipykernel" in sys.modules:
        return 120
    try:
        return os.get_terminal_size(sys.stderr.fileno()).columns or 80
    except (AttributeError, OSError, ValueError):
        return 0


def run_watched(work: Callable[[Send], T], console: Console, on_event: Send = lambda _: False) -> T:
    """Runs `work` on a thread of its own, and passes the events that it sends to `on_event` on this one.

    Python hears a signal only on its main thread, and only outside the library. An exception here, such as that of
    Ctrl-C or of a callback, asks the work to stop, and is raised once it has. A second one is raised at once.
    """
    events: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    answers: queue.SimpleQueue[bool] = queue.SimpleQueue()
    is_abandoned = threading.Event()
    is_done = threading.Event()
    results: list[T] = []
    failures: list[BaseException] = []

    def send(event: str) -> bool:
        if is_abandoned.is_set():
            return False
        events.put(event)
        return answers.get()

    def run() -> None:
        try:
            results.append(work(send))
        except BaseException as failure:
            failures.append(failure)
        is_done.set()
        events.put(None)

    thread = threading.Thread(target=run, name="yoke")
    try:
        thread.start()
        while True:
            try:
                event = events.get(timeout=_SECONDS_BETWEEN_LOOKS)
            except queue.Empty:
                console.flush()
                continue
            console.flush()
            if event is None:
                break
            answers.put(on_event(event))
    except BaseException:
        console.mailbox.request_stop()
        is_abandoned.set()
        answers.put(False)
        while thread.ident is not None and not is_done.wait(_SECONDS_BETWEEN_LOOKS):
            console.flush()
        console.flush()
        # For training, this says how to resume.
        for failure in failures:
            console.clear_bar()
            _write(f"yoke: {failure}\n")
        raise
    finally:
        console.clear_bar()
    thread.join()
    if failures:
        raise failures.pop()
    return results[0]
