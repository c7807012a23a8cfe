"""Trains on several devices, in processes that the package's own command starts and supervises.

The ranks are usually that command too. If the program has registered blocks or losses in Python, each rank is
instead a Python process that registers them again: see _rank.py. Either way, rank 0 sends each event of the run
through a socket as a line of JSON, and waits for a line that says whether to stop: "1" or "0". So callbacks run in
the caller's process, and the run waits for them as it does with one device.
"""

import contextlib
import os
import pickle
import selectors
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import IO

import _yoke_launcher

from . import _plugins
from ._errors import Error, InputError

BAD_INPUT_STATUS = 2
FAILURE_PREFIX = "yoke: "
# A rank takes the caller's import path first, so that it finds the same yoke, and the program's other modules.
RANK_PROGRAM = """
import pickle, sys
job = open(sys.argv[1], "rb")
sys.path[:] = pickle.load(job)
from yoke._rank import main
main(job)
"""


class _Job:
    """The running command, and the two streams that come from it."""

    def __init__(self, process: subprocess.Popen[bytes], events: socket.socket, log: Callable[[str], None]) -> None:
        assert process.stderr is not None
        self.process, self.events, self.errors, self.log = process, events, process.stderr, log
        self.unfinished_line = b""
        self.failure: list[str] = []

    def read_log(self) -> bool:
        """Passes on the lines that have arrived, except the closing message of a failure. False at the end."""
        received = os.read(self.errors.fileno(), 1 << 16)
        *lines, self.unfinished_line = (self.unfinished_line + received).split(b"\n")
        for line in (line.decode(errors="replace") for line in lines):
            if self.failure or line.startswith(FAILURE_PREFIX):
                self.failure.append(line)
            else:
                self.log(line)
        return bool(received)

    def follow(self, on_event: Callable[[str], bool]) -> None:
        """Returns when the command has ended."""
        with selectors.DefaultSelector() as selector, self.events.makefile("rb") as events:
            selector.register(self.errors, selectors.EVENT_READ)
            selector.register(events, selectors.EVENT_READ)
            while True:
                # The log comes first, so that an epoch's line is shown before its callbacks run.
                if any(key.fileobj is self.errors for key, _ in selector.select()):
                    if not self.read_log():
                        return
                    continue
                event = b""
                with contextlib.suppress(ConnectionError):
                    event = events.readline()
                if not event.endswith(b"\n"):
                    selector.unregister(events)
                    continue
                answer = b"1\n" if on_event(event.decode()) else b"0\n"
                # If rank 0 has died, the command will say why.
                with contextlib.suppress(ConnectionError):
                    self.events.sendall(answer, socket.MSG_NOSIGNAL)

    def stop(self) -> None:
        """Lets the run save, and logs how to resume it. A further Ctrl-C ends the wait."""
        self.process.terminate()
        self.events.shutdown(socket.SHUT_RDWR)
        while self.read_log():
            pass
        if self.failure:
            self.log(self.message())

    def message(self) -> str:
        return "\n".join(self.failure).removeprefix(FAILURE_PREFIX)


def _write_python_job(words: list[str], registrations: object, file: IO[bytes]) -> None:
    # Importing it takes as long as importing all the rest of the package.
    from ._cloudpickle import dumps

    pickle.dump(sys.path, file)
    try:
        file.write(dumps((words, _plugins.loaded, registrations)))
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"the blocks and losses in Python cannot be sent to the ranks' processes: {error}. Let them use only values"
            " that can be pickled, or start the program with torchrun"
        ) from error
    file.flush()


def train_on_ranks(words: list[str], count: int, on_event: Callable[[str], bool], log: Callable[[str], None]) -> None:
    """Runs `yoke WORDS`, which has `count` ranks on this machine. Both callbacks are called on this thread."""
    registrations = getattr(sys.modules.get("yoke.research"), "registrations", [])
    ours, theirs = socket.socketpair()
    with ours, theirs, tempfile.NamedTemporaryFile(prefix="yoke-job-") as python_job:
        if registrations:
            _write_python_job(words, registrations, python_job)
            words = ["--launch-ranks", str(count), sys.executable, "-Pc", RANK_PROGRAM, python_job.name]
        else:
            words = [*words, *(word for plugin in _plugins.loaded for word in ("--plugin", plugin))]
        process = subprocess.Popen(
            [_yoke_launcher.COMMAND, *words],
            env=os.environ | {"YOKE_EVENTS_SOCKET": str(theirs.fileno())},
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            pass_fds=[theirs.fileno()],
            # Ctrl-C then reaches only this process, as a notebook's interrupt does.
            process_group=0,
        )
        theirs.close()
        with process:
            job = _Job(process, ours, log)
            try:
                job.follow(on_event)
            except BaseException:
                try:
                    job.stop()
                finally:
                    # The ranks do not outlive the command.
                    process.kill()
                raise
    if process.returncode != 0:
        kind = InputError if process.returncode == BAD_INPUT_STATUS else Error
        raise kind(job.message() or f"the yoke command ended with status {process.returncode}")
