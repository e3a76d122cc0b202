"""The axes of a sweep's figures."""

import re
from dataclasses import dataclass

import numpy as np

from symglm.batch.runner import Record
from symglm.symbolic.typeset_names import latex_name

_ROLES = {"noise": r"noise $\Delta", "alpha": r"width $\alpha", "alpha_tilde": r"width $\tilde\alpha"}


def _label(name: str, roles: list[str]) -> str:
    """A parameter by its role, where it has just one."""
    if len(roles) == 1:
        layer = roles[0].rpartition("_")[2]
        return f"{_ROLES[roles[0].rstrip('_0123456789')]}{f'_{{{layer}}}' * layer.isdecimal()}$"
    return f"${latex_name(name)}$" if re.fullmatch("[A-Za-z]+_?[0-9]*", name) else name


def _scale(values: np.ndarray) -> str:
    """The axis on which increasing values are spread more evenly."""
    if len(values) < 3 or values[0] <= 0 or values[-1] < 10 * values[0]:
        return "linear"
    linear, logarithmic = np.diff(values), np.diff(np.log(values))
    return "log" if logarithmic.std() / logarithmic.mean() < linear.std() / linear.mean() else "linear"


def spans_decades(*errors: np.ndarray) -> bool:
    """An error that falls exponentially would flatten everything else on a logarithmic axis."""
    known = np.concatenate([part[np.isfinite(part)] for part in errors])
    return bool(known.size and 1e-16 * known.max() < known.min() < known.max() / 300)


@dataclass(frozen=True)
class SweepAxis:
    """`order` sorts the parameter's values, and `places` are then their positions along the drawn axis."""

    label: str
    scale: str
    order: np.ndarray
    places: np.ndarray

    @staticmethod
    def of(document: Record, name: str) -> "SweepAxis":
        values = np.array([float(text) for text in dict.fromkeys(row[name] for row in document["rows"])])
        increasing, order = np.unique(values, return_index=True)
        scale = _scale(increasing)
        places = np.log(increasing) if scale == "log" else increasing
        return SweepAxis(_label(name, document["roles"][name]), scale, order, places)

    def values(self, places: np.ndarray) -> np.ndarray:
        return np.exp(places) if self.scale == "log" else places
