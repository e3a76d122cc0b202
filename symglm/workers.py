"""Runs tasks here, in processes of our own, or on the caller's executor."""

import multiprocessing
import numbers
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from multiprocessing.connection import Connection
from typing import Any

from symglm import limits, runtime
from symglm.errors import InputError, OutOfTimeError

Finished = Generator[tuple[int, Any], None, None]

_WAITING_TASKS = 2048
# A task that met the end of the time budget has this long to hand in its best result.
_GRACE_SECONDS = 2.0
# ProcessPoolExecutor refuses more.
_MOST_ON_WINDOWS = 61
# No single call takes this long.
_NO_HURRY_SECONDS = 86_400
_CALL = "import pickle, sys; pickle.dump(pickle.load(sys.stdin.buffer)(), sys.stdout.buffer)"
_NO_START = (
    "The worker processes could not start. Each imports your script, so it must be a file, and its work must stand "
    'under `if __name__ == "__main__":`. Or use jobs=1.'
)


def process_count(jobs: Any, executor: Any = None) -> int:
    """Checks both arguments. `jobs` = 0 asks for one process for each core."""
    if isinstance(jobs, bool) or not isinstance(jobs, numbers.Integral) or not 0 <= int(jobs) <= limits.JOBS:
        raise InputError(f"jobs must be a whole number from 0 (all cores) to {limits.JOBS}, not {jobs!r:.40}.")
    if not isinstance(executor, Executor | None):
        raise InputError("executor must be a concurrent.futures.Executor. For Dask, give client.get_executor().")
    if executor is not None and jobs != 1:
        raise InputError("Give either jobs or executor, not both.")
    count = int(jobs) or (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
    return min(count, _MOST_ON_WINDOWS) if sys.platform == "win32" else count


def _start_worker(lifeline: Connection) -> None:
    def leave_with_parent() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Before NumPy loads: the processes already fill the cores.
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    threading.Thread(target=leave_with_parent, daemon=True).start()


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """A process started here inherits the block, so Ctrl-C cannot reach it before it ignores that signal."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT]) if os.name == "posix" else None
    try:
        yield
    finally:
        if before is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _own_pool(processes: int) -> Iterator[Executor]:
    """The workers end when the pipe closes: at the end, on Ctrl-C, or when this process is killed."""
    context = multiprocessing.get_context("spawn")
    lifeline, held_end = context.Pipe(duplex=False)
    with lifeline, ProcessPoolExecutor(processes, context, _start_worker, (lifeline,)) as pool, held_end:
        # A failure to start is the caller's mistake, and must not pass for the failure of some points.
        greetings = _gathered(pool, int, dict.fromkeys(range(processes), 0), is_own=True)
        if isinstance(next(greetings, (0, 0))[1], BrokenExecutor):
            raise InputError(_NO_START)
        yield pool


def _gathered(executor: Executor, work: Callable[[Any], Any], tasks: Mapping[int, Any], is_own: bool) -> Finished:
    waiting = iter(tasks.items())
    running: dict[Future[Any], int] = {}
    try:
        while runtime.seconds_left() > -_GRACE_SECONDS:
            with suppress(BrokenExecutor), _interrupts_held():
                for index, task in islice(waiting, _WAITING_TASKS - len(running)):
                    running[executor.submit(work, task)] = index
            if not running:
                return
            for future in wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done:
                index = running.pop(future)
                if not future.cancelled():
                    yield index, future.exception() or future.result()
    finally:
        for future in () if is_own else running:
            future.cancel()


def _in_turn(work: Callable[[Any], Any], tasks: Mapping[int, Any]) -> Finished:
    return ((index, work(task)) for index, task in tasks.items() if runtime.seconds_left() > 0)


@contextmanager
def workers(count: int, jobs: int, executor: Executor | None) -> Iterator[Callable[[Any, Mapping[int, Any]], Finished]]:
    """A function like `finished_tasks`, whose calls share the same processes. They will be given `count` tasks."""
    processes = min(process_count(jobs, executor), count)
    if executor is not None:
        yield partial(_gathered, executor, is_own=False)
    elif processes > 1:
        with _own_pool(processes) as pool:
            yield partial(_gathered, pool, is_own=True)
    else:
        yield _in_turn


def stoppable(work: Callable[[], Any]) -> Any:
    """One long call, such as LAPACK's, that has no checkpoint. Under a time budget it runs where it can be ended."""
    runtime.checkpoint()
    if runtime.seconds_left() > _NO_HURRY_SECONDS:
        return work()
    # A new interpreter, unlike a pool, asks for no `__main__` guard in the user's script.
    command, paths = [sys.executable, "-Pc", _CALL], os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    try:
        task, seconds = pickle.dumps(work), runtime.seconds_left()
        done = subprocess.run(command, input=task, capture_output=True, env=paths, timeout=seconds, check=False)
    except subprocess.TimeoutExpired:
        raise OutOfTimeError("The time budget ran out.") from None
    # If it failed there, the same error is raised here.
    return work() if done.returncode else pickle.loads(done.stdout)


def finished_tasks(
    work: Callable[[Any], Any], tasks: Mapping[int, Any], jobs: int = 1, executor: Executor | None = None
) -> Finished:
    """Yields (key, work(task)) as each ends, or (key, exception) if a worker raised one or died.

    Tasks are left out once the time budget has run out or the executor has broken. Close the iterator to stop.
    """
    with workers(len(tasks), jobs, executor) as run:
        yield from run(work, tasks)
