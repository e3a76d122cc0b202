"""Weighted averages over states that arrive in blocks."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from symglm.methods.floats.quadrature import Array


class Averages:
    """A state of a higher `order` is infinitely more probable: it puts a mass where the others put a density."""

    def __init__(self) -> None:
        self.order = -1
        self._top, self._total = -math.inf, 0.0
        self._sums: dict[Any, Any] = {}

    def weights(self, logs: Array, order: int) -> Array | None:
        """Counts a block of states, and gives their weights for `add`, or None if they are negligible."""
        top = float(logs.max())
        if top == -math.inf or order < self.order:
            return None
        if order > self.order:
            self.order, self._top = order, -math.inf
        if top > self._top:
            factor = math.exp(self._top - top)
            self._top, self._total = top, self._total * factor
            self._sums = {name: total * factor for name, total in self._sums.items()}
        # Subnormal weights would be slow, and they count for nothing.
        weights = np.exp(np.maximum(logs - self._top, -600.0)) * (logs > self._top - 600)
        self._total += float(weights.sum())
        return weights if weights.any() or math.isnan(top) else None

    def add(self, weights: Array, quantities: Mapping[Any, Array]) -> None:
        """The last axis of a quantity runs over the states, or has length 1 if they share it."""
        for name, values in quantities.items():
            total = values @ weights if values.shape[-1] > 1 else values[..., 0] * weights.sum()
            self._sums[name] = self._sums.get(name, 0.0) + total

    @property
    def log_total(self) -> float:
        return self._top + math.log(self._total) if self._total > 0 else math.nan

    def __getitem__(self, name: Any) -> Any:
        return self._sums.get(name, math.nan) / self._total
