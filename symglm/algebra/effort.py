"""A last defence against formulas that are small but keep SymPy busy for hours."""

import ctypes
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from symglm import limits
from symglm.errors import InputError


class _Exhausted(BaseException):
    """Not an Exception, so that no handler inside SymPy swallows it."""


def _interrupt(thread: int) -> None:
    # Unlike a signal, this reaches any thread on any system.
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(_Exhausted))


@contextmanager
def limited_effort() -> Iterator[None]:
    """Raise an InputError once the block has used `limits.ANALYSIS_SECONDS` of processor time.

    The block must not wait for other threads, since their time counts too.
    """
    worker, finished = threading.get_ident(), threading.Event()
    began = [(clock, clock()) for clock in (time.process_time, time.monotonic)]

    def watch() -> None:
        while not finished.wait(0.1):
            if all(clock() - start > limits.ANALYSIS_SECONDS for clock, start in began):
                _interrupt(worker)
                return

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        try:
            yield
        finally:
            finished.set()
            watcher.join()
    except (_Exhausted, RecursionError):
        raise InputError(
            f"The formula is too intricate: analysing it is limited to {limits.ANALYSIS_SECONDS} seconds. "
            "Nest fewer functions, or use fewer cases."
        ) from None
