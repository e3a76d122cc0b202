"""The functions and named activations that a formula may use. A name is only a formula."""

import math
import re
from collections.abc import Callable, Iterable
from fractions import Fraction

from symglm import limits
from symglm.errors import InputError
from symglm.formula.exact import is_negative
from symglm.formula.meaning import meaning
from symglm.formula.terms import TRUE, Term, call, term

Builder = Callable[..., Term]

_Z, _ONE, _HALF = term("z"), term(1), term(Fraction(1, 2))
_ONE_HUNDREDTH, _NORMAL_QUARTILE = term(Fraction(1, 100)), term(Fraction("0.67449"))


def _clip(value: Term, low: Term, high: Term) -> Term:
    if is_negative(meaning(high - low)):
        raise InputError(f"clip needs low ≤ high, but {meaning(low)} > {meaning(high)}.")
    return call("min", call("max", value, low), high)


def _sigmoid(u: Term) -> Term:
    return _ONE / (_ONE + call("exp", -u))


def _softplus(u: Term) -> Term:
    return call("log", _ONE + call("exp", u))


def _log(u: Term, base: Term | None = None) -> Term:
    if base is not None and (meaning(base).is_zero or is_negative(meaning(base))):
        raise InputError(f"The base of a logarithm must be positive, not {meaning(base)}.")
    return call("log", u) if base is None else call("log", u) / call("log", base)


def _hermite(degree: Term, u: Term = _Z) -> Term:
    if (order := meaning(degree)).op != "number" or order.data not in range(limits.HERMITE_DEGREE + 1):
        raise InputError(f"hermite(n, z) needs a whole number n from 0 to {limits.HERMITE_DEGREE}, not {order}.")
    n = int(order.data)
    coefficients = [Fraction(math.perm(n, 2 * k), (-2) ** k * math.factorial(k)) for k in range(n // 2 + 1)]
    return call("add", *(term(coefficient) * u ** (n - 2 * k) for k, coefficient in enumerate(coefficients)))


def _extreme(op: str) -> Builder:
    return lambda first, second, *others: call(op, first, second, *others)


def _unary(op: str) -> Builder:
    return lambda u: call(op, u)


def _leaky_relu(u: Term, slope: Term = _ONE_HUNDREDTH) -> Term:
    return call("piecewise", u, call("gt", u, 0), slope * u, TRUE)


def _door(u: Term, width: Term = _NORMAL_QUARTILE) -> Term:
    return call("sign", call("abs", u) - width)


def _elu(u: Term, alpha: Term = _ONE) -> Term:
    return call("piecewise", u, call("gt", u, 0), alpha * (call("exp", u) - 1), TRUE)


ACTIVATIONS: dict[str, Builder] = {
    "linear": lambda u: u,
    "relu": lambda u: call("max", u, 0),
    "leaky_relu": _leaky_relu,
    "relu6": lambda u: _clip(u, term(0), term(6)),
    "hard_tanh": lambda u: _clip(u, term(-1), _ONE),
    "hard_sigmoid": lambda u: _clip(u / 6 + _HALF, term(0), _ONE),
    "sign": _unary("sign"),
    "abs": _unary("abs"),
    "door": _door,
    "tanh": _unary("tanh"),
    "erf": _unary("erf"),
    "sigmoid": _sigmoid,
    "softplus": _softplus,
    "elu": _elu,
    "gelu": lambda u: u * call("Phi", u),
    "silu": lambda u: u * _sigmoid(u),
}

_CIRCULAR = ("sin", "cos", "tan", "cot", "sec", "csc")
_ELEMENTARY = ("exp", "sqrt", *_CIRCULAR, *(name + "h" for name in _CIRCULAR))
_INVERSES = ("sin", "cos", "tan", "sinh", "cosh", "tanh")

FUNCTIONS: dict[str, Builder] = {
    **ACTIVATIONS,
    **{name: _unary(name) for name in (*_ELEMENTARY, "erfc", "floor", "ceiling", "Phi")},
    **{prefix + name: _unary("a" + name) for name in _INVERSES for prefix in ("a", "arc")},
    "ceil": _unary("ceiling"),
    "log": _log,
    "ln": _unary("log"),
    "cbrt": lambda u: call("sign", u) * call("abs", u) ** Fraction(1, 3),
    "max": _extreme("max"),
    "min": _extreme("min"),
    "clip": _clip,
    "heaviside": lambda u, at_zero=_HALF: call("heaviside", u, at_zero),
    "hermite": _hermite,
}

# As NumPy and PyTorch spell them. Unless it is called or is the whole activation, such a name is still a parameter.
BORROWED_ACTIVATIONS: dict[str, Builder] = {
    "identity": ACTIVATIONS["linear"],
    "swish": ACTIVATIONS["silu"],
    "mish": lambda u: u * call("tanh", _softplus(u)),
    "softsign": lambda u: u / (_ONE + call("abs", u)),
}
BORROWED: dict[str, Builder] = {
    **BORROWED_ACTIVATIONS,
    "sgn": FUNCTIONS["sign"],
    "maximum": FUNCTIONS["max"],
    "minimum": FUNCTIONS["min"],
    "clamp": _clip,
    "expit": _sigmoid,
    "expm1": lambda u: call("exp", u) - 1,
    "log1p": lambda u: call("log", _ONE + u),
    "log2": lambda u: _log(u, term(2)),
    "log10": lambda u: _log(u, term(10)),
    "round": lambda u: call("floor", u + _HALF),
    "mod": lambda u, period: u - period * call("floor", u / period),
}


def spelled(name: str, known: Iterable[str]) -> str | None:
    """The known name that this one spells in another case, or without underscores: LeakyReLU is leaky_relu."""
    return next((word for word in known if name.lower() in (word, word.replace("_", ""))), None)


def activation_named(name: str) -> Builder | None:
    """The builder behind a name that may stand alone, such as `relu`, `ReLU` or `He3`."""
    if hermite := re.fullmatch(r"(?:He|[Hh]ermite)_?([0-9]{1,4})", name):
        return lambda u: _hermite(term(int(hermite[1])), u)
    return ACTIVATIONS.get(spelled(name, ACTIVATIONS) or "")


def function_named(name: str) -> Builder | None:
    """The builder behind a called name. Only `Phi` minds its case: φ is often the density."""
    return FUNCTIONS.get(name) or FUNCTIONS.get(name.lower()) or BORROWED.get(name.lower()) or activation_named(name)
