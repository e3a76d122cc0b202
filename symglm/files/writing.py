"""Writes result files so that a failure never leaves half of one."""

import errno
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from symglm.errors import InputError
from symglm.files.paths import as_path


class DiskError(InputError):
    """The disk is full or faulty (exit status 74)."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a refusal by the system into an InputError."""
    try:
        yield
    except OSError as error:
        kind = DiskError if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO) else InputError
        raise kind(f"Cannot write {path}: {error.strerror}.") from None


def spare_inputs(target: Path, inputs: Iterable[Path]) -> None:
    """Refuses an output that is one of the inputs, under any name or link."""
    for source in inputs:
        with suppress(OSError):
            if target.samefile(source):
                raise InputError(f"Writing {target} would overwrite the input {source}. Choose another name.")


def writable(path: Any, suffixes: Collection[str], inputs: Iterable[Path] = ()) -> Path:
    """Refuses, before any work is done, a file that could not or must not be written."""
    spare_inputs(target := as_path(path), inputs)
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
