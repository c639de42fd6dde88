"""Runs a function in a subprocess, so that a hang or a crash costs only that call."""

import multiprocessing
import signal
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import TypeVar

Result = TypeVar("Result")
# Names what is about to be done, for the message if it fails.
Announce = Callable[[str], None]

_CONTEXT = multiprocessing.get_context("forkserver")
_EXIT_SECONDS = 10


class IsolatedError(Exception):
    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        # "failed", "crashed" or "timed out".
        self.status = status


def preload(modules: list[str]) -> None:
    """Imports modules once for all subprocesses. Importing them must not initialise CUDA."""
    _CONTEXT.set_forkserver_preload(modules)


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _serve(function: Callable[[Announce], object], parent: Connection) -> None:
    try:
        parent.send(("result", function(lambda step: parent.send(("step", step)))))
    except Exception as error:
        parent.send(("error", describe(error)))


def call(function: Callable[[Announce], Result], limit_s: float) -> Result:
    """Returns `function(announce)`, or raises IsolatedError."""
    receiver, sender = _CONTEXT.Pipe(duplex=False)
    process = _CONTEXT.Process(target=_serve, args=(function, sender))
    process.start()
    sender.close()
    deadline = time.monotonic() + limit_s
    step = "starting"
    try:
        while receiver.poll(max(deadline - time.monotonic(), 0)):
            kind, value = receiver.recv()
            if kind == "result":
                result: Result = value
                return result
            if kind == "error":
                raise IsolatedError("failed", f"{step}: {value}")
            step = value
        raise IsolatedError("timed out", f"{step}: no answer in {limit_s:.3g} s")
    except EOFError:
        process.join(_EXIT_SECONDS)
        code = process.exitcode or 0
        cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        raise IsolatedError("crashed", f"{step}: {cause}") from None
    finally:
        receiver.close()
        process.kill()
        # A process that is stuck in the driver cannot die, and must not stop the run.
        process.join(_EXIT_SECONDS)
