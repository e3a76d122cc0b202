"""Stops work that reaches no checkpoint, such as a small formula that keeps SymPy busy for hours."""

import ctypes
import math
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from traceback import walk_stack
from typing import ParamSpec, TypeVar, cast

from sympy.core.evalf import PrecisionExhausted

from symglm import limits
from symglm.errors import InputError, OutOfTimeError
from symglm.runtime import seconds_left, time_budget

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

OPTIONAL = 1 / 4
"""The share of the time for work that the result can do without, such as the search for a closed form."""

# A checkpoint is the cleaner way to stop, so it gets this long to come first.
_GRACE_SECONDS = 0.5
_POLLING_SECONDS = 0.1
# A finaliser swallows an exception, so it is sent again: late enough for a handler to have saved its result.
_REPEAT_SECONDS = 2
_on_a_budget: set[int] = set()


class _OverdueError(OutOfTimeError):
    """Another thread can only name the class to raise, so it brings its own message."""

    def __init__(self, message: str = "The time budget ran out.", result: object = None) -> None:
        super().__init__(message, result)


def _can_stop(thread: int) -> bool:
    """Python ignores an exception in a weak reference's callback, and one in `contextlib` would skip a clean-up.

    One in an import would leave half a package loaded.
    """
    modules = [frame.f_globals.get("__name__") for frame, _ in walk_stack(sys._current_frames()[thread])]
    return {"weakref", "importlib._bootstrap"}.isdisjoint(modules) and modules[0] != "contextlib"


@contextmanager
def _interrupted(error: type[BaseException], seconds: float, clock: Callable[[], float]) -> Iterator[None]:
    """Raises `error` wherever the block is after this time, by `clock` and by the wall's."""
    worker, finished, began = threading.get_ident(), threading.Event(), clock()

    def watch() -> None:
        finished.wait(min(seconds, threading.TIMEOUT_MAX))
        while not finished.is_set():
            if clock() - began >= seconds and _can_stop(worker):
                # Unlike a signal, this reaches any thread on any system.
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(worker), ctypes.py_object(error))
                finished.wait(_REPEAT_SECONDS)
            finished.wait(_POLLING_SECONDS)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()


@contextmanager
def enforced_budget() -> Iterator[None]:
    """Makes the time budget hold between checkpoints too. The block may stop anywhere, so it must write no file."""
    worker, seconds = threading.get_ident(), max(seconds_left(), 0) + _GRACE_SECONDS
    # A second interruption would hit the handler that is saving the best result so far.
    if worker in _on_a_budget or seconds == math.inf:
        yield
        return
    try:
        _on_a_budget.add(worker)
        with _interrupted(_OverdueError, seconds, time.monotonic):
            yield
    finally:
        _on_a_budget.discard(worker)


def budgeted(compute: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Holds the whole call, with the analysis of its input, to its keyword `time_budget`."""

    @wraps(compute)
    def within_budget(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with time_budget(cast(float | None, keywords.get("time_budget"))), enforced_budget():
            return compute(*arguments, **keywords)

    return within_budget


@contextmanager
def limited_effort(share: float = 1) -> Iterator[None]:
    """Raise an InputError once the block has used this share of `limits.ANALYSIS_SECONDS` of processor time.

    The block must not wait for other threads, since their time counts too.
    """

    class Exhausted(BaseException):
        """Not an Exception, so that SymPy does not swallow it; and this block's own, since blocks nest."""

    try:
        with enforced_budget(), _interrupted(Exhausted, share * limits.ANALYSIS_SECONDS, time.process_time):
            yield
    except (Exhausted, RecursionError):
        raise InputError(
            f"The formula is too intricate: analysing it is limited to {limits.ANALYSIS_SECONDS} seconds. "
            "Nest fewer functions, or use fewer cases."
        ) from None
    except (AttributeError, TypeError, PrecisionExhausted) as error:
        # SymPy's cache turns the TypeError of an undecided comparison into an AttributeError.
        if not re.search("PrecisionExhausted|truth value of Relational|LazyExceptionMessage", f"{error!r} {error}"):
            raise
        raise InputError("A constant here is too large, or cancels too finely, for SymPy to compare it.") from None
