"""Every way in which the units can choose their options, a block of states at a time."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from symglm.methods.floats.quadrature import Array
from symglm.runtime import checkpoint


@lru_cache(maxsize=16)
def _all_digits(bases: tuple[int, ...]) -> Array:
    return np.indices(bases).reshape(len(bases), -1) if bases else np.zeros((0, 1), np.intp)


def choices(options: Sequence[int], widths: Sequence[int], block: int) -> Iterator[list[Array | None]]:
    """For each layer, the option of each unit (rows) in each state (columns), or None if it has only one.

    The last layers change fastest, so an early one has a single column and is computed once for the block.
    The arrays are overwritten by the next block.
    """
    counts = [width if base > 1 else 0 for base, width in zip(options, widths, strict=True)]
    bases = [base for base, count in zip(options, counts, strict=True) for _ in range(count)]
    slow, size = len(bases), 1
    while slow and size * bases[slow - 1] <= block:
        slow -= 1
        size *= bases[slow]
    digits = np.empty((len(bases), size), np.intp)
    digits[slow:] = _all_digits(tuple(bases[slow:]))
    ends = np.cumsum(counts)
    views = [
        digits[end - count : end, : size if end > slow else 1] if count else None
        for count, end in zip(counts, ends, strict=True)
    ]
    for leading in product(*map(range, bases[:slow])):
        checkpoint()
        digits[:slow] = np.array(leading)[:, None]
        yield views


def picked(values: Sequence[Any], choice: Array | None) -> Any:
    """For each unit and state, the value of its option."""
    if choice is None:
        return values[0]
    if all(np.ndim(value) == 0 for value in values):
        return values[0] if len(set(values)) == 1 else np.array(values).take(choice)
    found = values[0]
    for option, value in enumerate(values[1:], 1):
        found = np.where(choice == option, value, found)
    return found
