"""The operators of `Value`, each as an operation on balls."""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from flint import arb

from symglm.formula.points import repeated_product


def _power(base: arb, exponent: arb) -> arb:
    if exponent.is_integer() and 0 < abs(exponent) < 2**64:
        return repeated_product(base, int(exponent.unique_fmpz()))
    return base**exponent


_ON_BALLS: dict[np.ufunc, Callable[..., arb]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.power: _power,
    np.square: lambda ball: ball * ball,
    np.positive: operator.pos,
    np.negative: operator.neg,
    np.absolute: abs,
    np.sqrt: arb.sqrt,
    np.exp: arb.exp,
    np.log: arb.log,
}
_ORDERS = {np.less: operator.lt, np.less_equal: operator.le, np.greater: operator.gt, np.greater_equal: operator.ge}


def _method(ufunc: np.ufunc, order: int = 1) -> Callable[..., Any]:
    return lambda self, *other: self._applied(ufunc, *(self, *other)[::order])


class BallArithmetic(ABC):
    @abstractmethod
    def _computed(self, function: Callable[..., arb], *operands: Any) -> Any:
        """NotImplemented unless every operand is one number."""

    @abstractmethod
    def _compared(self, relation: Callable[..., bool], *operands: Any) -> Any: ...

    def _applied(self, ufunc: Any, *operands: Any) -> Any:
        if ufunc in _ORDERS:
            return self._compared(_ORDERS[ufunc], *operands)
        return self._computed(_ON_BALLS[ufunc], *operands) if ufunc in _ON_BALLS else NotImplemented

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """With an array, or in any other function, a value stands for its midpoint."""
        found = self._applied(ufunc, *inputs) if method == "__call__" and not options else NotImplemented
        plain = (np.float64(each) if isinstance(each, BallArithmetic) else each for each in inputs)  # type: ignore[arg-type]
        return getattr(ufunc, method)(*plain, **options) if found is NotImplemented else found

    def __rpow__(self, base: Any) -> Any:
        if type(base) is not float:
            return self._applied(np.power, base, self)
        # Before Python 3.13, a Fraction rounds itself to a float on its way here.
        return self._computed(lambda ball, power: _power(ball + arb(0, math.ulp(base)), power), base, self)

    __add__, __radd__ = _method(np.add), _method(np.add, -1)
    __sub__, __rsub__ = _method(np.subtract), _method(np.subtract, -1)
    __mul__, __rmul__ = _method(np.multiply), _method(np.multiply, -1)
    __truediv__, __rtruediv__ = _method(np.divide), _method(np.divide, -1)
    __pow__ = _method(np.power)
    __pos__, __neg__, __abs__ = map(_method, (np.positive, np.negative, np.absolute))
    __lt__, __le__, __gt__, __ge__ = map(_method, _ORDERS)
    # NumPy calls these on each entry of a list of values.
    sqrt, exp, log = map(_method, (np.sqrt, np.exp, np.log))
