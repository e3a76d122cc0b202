"""NumPy arrays of narrow real balls. On a product grid, a part of a formula is computed once per distinct node."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symglm.formula.points import POINTS, Algebra

Balls = NDArray[Any]


def balls(values: Any) -> Balls:
    return np.array(values, dtype=object)


def _entrywise(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments: np.frompyfunc(function, len(arguments), 1)(*arguments)


ARRAYS = Algebra(
    constant=POINTS.constant,
    integer_power=POINTS.integer_power,
    functions={name: _entrywise(function) for name, function in POINTS.functions.items()},
)
