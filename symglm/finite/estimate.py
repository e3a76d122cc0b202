"""A mean over random instances, with its standard error."""

import math
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np

from symglm.methods.floats.quadrature import Array


def steady(number: Any) -> float:
    """Without the last digits, which depend on how many threads added the numbers up."""
    return float(f"{number:.10g}")


def as_json(entry: Any) -> Any:
    """A result as JSON. Infinity is "inf", and fields that do not apply are left out."""
    if isinstance(entry, tuple):
        return [as_json(part) for part in entry]
    if is_dataclass(entry):
        values = ((field.name, getattr(entry, field.name)) for field in fields(entry))
        return {name: as_json(value) for name, value in values if value is not None}
    return str(entry) if isinstance(entry, float) and math.isinf(entry) else entry


class Record:
    def to_json(self) -> dict[str, Any]:
        return dict(as_json(self))


@dataclass(frozen=True, repr=False)
class Estimate(Record):
    """A sample mean and its standard error. `limit` is the replica formula's value, by the float method."""

    mean: float
    stderr: float
    limit: float | None = None
    grade: str = "estimated"

    def __float__(self) -> float:
        return self.mean

    def __str__(self) -> str:
        if not self.stderr:
            return f"{self.mean:.6g}"
        places = 1 - math.floor(math.log10(self.stderr))
        if 0 <= places <= 8:
            return f"{self.mean:.{places}f} ± {self.stderr:.{places}f}"
        return f"{self.mean:.6g} ± {self.stderr:.2g}"

    def __repr__(self) -> str:
        return f"<Estimate {self}{'' if self.limit is None else f', limit {self.limit:.6g}'}>"


def mean_of(values: Array, limit: float | None = None) -> Estimate:
    if np.isinf(values).any():
        return Estimate(math.inf, 0.0, limit)
    return Estimate(steady(values.mean()), steady(values.std(ddof=1) / math.sqrt(len(values))), limit)


def concentration_of(values: Array, n: int) -> Estimate | None:
    """n times the variance, whose own error follows from the fourth moment."""
    if np.isinf(values).any():
        return None
    count, variance = len(values), values.var(ddof=1)
    fourth = np.mean((values - values.mean()) ** 4)
    return Estimate(
        steady(n * variance), steady(n * math.sqrt((fourth - variance**2 * (count - 3) / (count - 1)) / count))
    )
