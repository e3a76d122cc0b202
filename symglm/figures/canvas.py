"""What all figures share. They use Matplotlib's object interface, and leave its global state alone."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from symglm.errors import InputError
from symglm.files.writing import replace_file, writable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Told apart in grey and by readers who confuse red and green.
BLUE, ORANGE, PALE_ORANGE, GREY = "#0072B2", "#D55E00", "#FBE3CF", "#777777"
# No dates, so that the same figure gives the same bytes.
_METADATA: dict[str, dict[str, None]] = {".png": {}, ".pdf": {"CreationDate": None}, ".svg": {"Date": None}}
_STYLE: dict[Any, Any] = {"pdf.fonttype": 42, "svg.hashsalt": "symglm"}


def _need_matplotlib() -> None:
    if find_spec("matplotlib") is None:
        raise InputError("Plots need Matplotlib, which is symglm's `plot` extra: pip install matplotlib.")


def figure_file(path: Any) -> Path:
    """Refuses, before any work is done, a figure that could not be written."""
    _need_matplotlib()
    return writable(path, tuple(_METADATA))


def new_figure(width: float, height: float) -> "Figure":
    _need_matplotlib()
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def save_figure(figure: "Figure", path: Any) -> None:
    target = figure_file(path)
    from matplotlib import rc_context

    suffix = target.suffix.lower()
    with rc_context(_STYLE):
        replace_file(
            target, lambda draft: figure.savefig(draft, format=suffix[1:], dpi=200, metadata=_METADATA[suffix])
        )


def finite(values: Any) -> np.ndarray:
    """With gaps in place of infinities."""
    return np.where(np.isfinite(values), values, np.nan)
