"""Writes result files so that a failure never leaves half of one."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from symglm.errors import InputError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a refusal by the system into an InputError."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def writable(path: Any, suffixes: Collection[str]) -> Path:
    """Refuses, before any work is done, a file that could not be written."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file, not {path!r:.40}.")
    target = Path(path)
    if target.suffix.lower() not in suffixes:
        raise InputError(f"The name {target} must end in {' or '.join(suffixes)}, which sets the format.")
    with writing(target):
        if not target.parent.is_dir():
            raise InputError(f"Cannot write {target}: there is no folder {target.parent}.")
        if target.exists() and not target.is_file():
            raise InputError(f"Cannot write {target}: it is not an ordinary file.")
        if not all(os.access(place, os.W_OK) for place in (target.parent, target) if place.exists()):
            raise InputError(f"Cannot write {target}: permission denied.")
    return target


def replace_file(target: Path, write: Callable[[Path], Any]) -> None:
    """`write` fills a draft, which then takes the place of `target` in one step."""
    with writing(target):
        real = target.resolve()
        draft = real.with_name(f".{real.name}.{os.getpid()}.draft")
        try:
            write(draft)
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)


def save_text(target: Path, text: str) -> None:
    replace_file(target, lambda draft: draft.write_bytes(text.encode()))
