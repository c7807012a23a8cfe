"""One rank of a run whose model has blocks or losses in Python. _ranks.py has the command start it."""

import contextlib
import json
import os
import pickle
import select
import signal
import socket
import traceback
from typing import BinaryIO

from . import _core
from ._errors import Error, InputError
from ._plugins import load_plugin
from ._running import Console, run_watched

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _train(job: BinaryIO, is_first: bool) -> None:
    words, plugins, registrations = pickle.load(job)
    for plugin in plugins:
        load_plugin(plugin)
    for register, arguments in registrations:
        register(*arguments)

    console = Console()
    # Every rank checks the same arguments, and would say the same.
    mailbox = console.mailbox if is_first else _core.Mailbox()
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: mailbox.request_stop())
    caller = socket.socket(fileno=int(os.environ["YOKE_EVENTS_SOCKET"]))

    def tell_caller(event: str) -> bool:
        with contextlib.suppress(ConnectionError):
            caller.sendall(event.encode() + b"\n")
            if answer := caller.recv(2, socket.MSG_WAITALL):
                return answer.startswith(b"1")
        # The caller has gone. The run saves and frees its devices.
        mailbox.request_stop()
        return False

    run_watched(lambda send: _core.train(words, mailbox, send), console, tell_caller)


def main(job: BinaryIO) -> None:
    """Trains, and reports a failure to the launcher as train/distributed/launched_rank.cpp does."""
    launched = json.loads(os.environ["YOKE_LAUNCHED_RANK"])
    is_first = launched["rank_info"]["local_rank"] == 0
    try:
        _train(job, is_first)
    except Exception as failure:
        # The exception itself cannot reach the caller, so show where in the user's code it came from.
        if is_first and (origin := failure.__cause__ if isinstance(failure, Error) else failure):
            traceback.print_exception(origin)
        status = 2 if isinstance(failure, InputError) else 1
        message = str(failure) if isinstance(failure, Error) else f"{type(failure).__name__}: {failure}"
        text = message.encode(errors="replace")[: select.PIPE_BUF - 2]
        os.write(launched["failure_pipe"], bytes([status]) + text + b"\0")
        raise SystemExit(status) from None
