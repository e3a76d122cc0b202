"""The names of files, as people type them and as errors cite them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from symglm.errors import InputError

BACKSLASHES = 'In double quotes a backslash starts an escape. Write a path with /, as in "C:/data/w.npy".'


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` in front of any InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def as_path(given: Any, what: str = "a file") -> Path:
    """A leading ~ is the home folder."""
    if not is_path(given) or "\0" in str(given):
        raise InputError(f"Expected the path of {what}, not {given!r:.40}.")
    return Path(os.path.expanduser(given))


def absence(path: Path) -> str:
    """Why there is no file to read."""
    if path.exists():
        return "This is not a regular file."
    is_from_windows = not str(path).isprintable() or "\\" in path.as_posix()
    return f"There is no such file.{f' {BACKSLASHES}' * is_from_windows}"
