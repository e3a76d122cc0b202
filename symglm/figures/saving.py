"""Where a figure may be saved, and how. Matplotlib need not be installed to import this module."""

from collections.abc import Iterable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from symglm.errors import InputError
from symglm.files.writing import replace_file, writable

# No dates, so that the same figure gives the same bytes.
_METADATA: dict[str, dict[str, None]] = {".png": {}, ".pdf": {"CreationDate": None}, ".svg": {"Date": None}}
_STYLE: dict[Any, Any] = {"pdf.fonttype": 42, "svg.hashsalt": "symglm"}


def need_matplotlib() -> None:
    if find_spec("matplotlib") is None:
        raise InputError("Plots need Matplotlib, which is symglm's `plot` extra: pip install matplotlib.")


def figure_file(path: Any, inputs: Iterable[Path] = ()) -> Path:
    """Refuses, before any work is done, a figure that could not be written."""
    need_matplotlib()
    return writable(path, tuple(_METADATA), inputs)


def save_figure(figure: Any, target: Path) -> None:
    from matplotlib import rc_context

    suffix = target.suffix.lower()
    with rc_context(_STYLE):
        replace_file(target, partial(figure.savefig, format=suffix[1:], dpi=200, metadata=_METADATA[suffix]))
