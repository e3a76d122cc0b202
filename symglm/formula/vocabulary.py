"""The functions and named activations that a formula may use. A name is only a formula."""

import re
from collections.abc import Callable, Iterable

import sympy as sp

from symglm import limits
from symglm.algebra.functions import Phi, z
from symglm.algebra.settling import settled
from symglm.errors import InputError

Builder = Callable[..., sp.Expr]


def _clip(value: sp.Expr, low: sp.Expr, high: sp.Expr) -> sp.Expr:
    if (low - high).is_positive:
        raise InputError(f"clip needs low ≤ high, but {low} > {high}.")
    return settled(sp.Min, settled(sp.Max, value, low), high)


def _sigmoid(u: sp.Expr) -> sp.Expr:
    return 1 / (1 + sp.exp(-u))


def _log(u: sp.Expr, base: sp.Expr = sp.E) -> sp.Expr:
    if base.is_positive is False:
        raise InputError(f"The base of a logarithm must be positive, not {base}.")
    return sp.log(u) / sp.log(base)


def _hermite(degree: sp.Expr, u: sp.Expr = z) -> sp.Expr:
    if not (degree.is_Integer and 0 <= degree <= limits.HERMITE_DEGREE):
        raise InputError(f"hermite(n, z) needs a whole number n from 0 to {limits.HERMITE_DEGREE}, not {degree}.")
    return sp.hermite_prob(degree, z).xreplace({z: u})


def _extreme(function: Builder) -> Builder:
    return lambda first, second, *others: settled(function, first, second, *others)


def _unary(function: Builder) -> Builder:
    return lambda u: settled(function, u)


_ONE_HUNDREDTH = sp.Rational(1, 100)
_NORMAL_QUARTILE = sp.Rational("0.67449")


def _leaky_relu(u: sp.Expr, slope: sp.Expr = _ONE_HUNDREDTH) -> sp.Expr:
    return sp.Piecewise((u, settled(sp.Gt, u, sp.S.Zero)), (slope * u, True))


def _door(u: sp.Expr, width: sp.Expr = _NORMAL_QUARTILE) -> sp.Expr:
    return settled(sp.sign, settled(sp.Abs, u) - width)


def _elu(u: sp.Expr, alpha: sp.Expr = sp.S.One) -> sp.Expr:
    return sp.Piecewise((u, settled(sp.Gt, u, sp.S.Zero)), (alpha * (sp.exp(u) - 1), True))


ACTIVATIONS: dict[str, Builder] = {
    "linear": lambda u: u,
    "relu": lambda u: settled(sp.Max, u, sp.S.Zero),
    "leaky_relu": _leaky_relu,
    "relu6": lambda u: _clip(u, sp.S.Zero, sp.Integer(6)),
    "hard_tanh": lambda u: _clip(u, -sp.S.One, sp.S.One),
    "hard_sigmoid": lambda u: _clip(u / 6 + sp.S.Half, sp.S.Zero, sp.S.One),
    "sign": _unary(sp.sign),
    "abs": _unary(sp.Abs),
    "door": _door,
    "tanh": _unary(sp.tanh),
    "erf": _unary(sp.erf),
    "sigmoid": _sigmoid,
    "softplus": lambda u: sp.log(1 + sp.exp(u)),
    "elu": _elu,
    "gelu": lambda u: u * Phi(u),
    "silu": lambda u: u * _sigmoid(u),
}

_CIRCULAR = ("sin", "cos", "tan", "cot", "sec", "csc")
_ELEMENTARY = ("exp", "sqrt", *_CIRCULAR, *(name + "h" for name in _CIRCULAR))
_INVERSES = ("sin", "cos", "tan", "sinh", "cosh", "tanh")

FUNCTIONS: dict[str, Builder] = {
    **ACTIVATIONS,
    **{name: _unary(getattr(sp, name)) for name in (*_ELEMENTARY, "erfc", "floor", "ceiling")},
    **{prefix + name: _unary(getattr(sp, "a" + name)) for name in _INVERSES for prefix in ("a", "arc")},
    "ceil": _unary(sp.ceiling),
    "log": _log,
    "ln": _unary(sp.log),
    "cbrt": lambda u: sp.sign(u) * sp.cbrt(sp.Abs(u)),
    "max": _extreme(sp.Max),
    "min": _extreme(sp.Min),
    "clip": _clip,
    "heaviside": lambda u, at_zero=sp.S.Half: settled(sp.Heaviside, u, at_zero),
    "hermite": _hermite,
    "Phi": _unary(Phi),
}

# As NumPy and PyTorch spell them. Unless it is called or is the whole activation, such a name is still a parameter.
BORROWED_ACTIVATIONS: dict[str, Builder] = {
    "identity": ACTIVATIONS["linear"],
    "swish": ACTIVATIONS["silu"],
    "mish": lambda u: u * sp.tanh(sp.log(1 + sp.exp(u))),
    "softsign": lambda u: u / (1 + sp.Abs(u)),
}
BORROWED: dict[str, Builder] = {
    **BORROWED_ACTIVATIONS,
    "sgn": FUNCTIONS["sign"],
    "maximum": FUNCTIONS["max"],
    "minimum": FUNCTIONS["min"],
    "clamp": _clip,
    "expit": _sigmoid,
    "expm1": lambda u: sp.exp(u) - 1,
    "log1p": lambda u: sp.log(1 + u),
    "log2": lambda u: _log(u, sp.Integer(2)),
    "log10": lambda u: _log(u, sp.Integer(10)),
    "round": lambda u: sp.floor(u + sp.S.Half),
    "mod": lambda u, period: u - period * sp.floor(u / period),
}


def spelled(name: str, known: Iterable[str]) -> str | None:
    """The known name that this one spells in another case, or without underscores: LeakyReLU is leaky_relu."""
    return next((word for word in known if name.lower() in (word, word.replace("_", ""))), None)


def activation_named(name: str) -> Builder | None:
    """The builder behind a name that may stand alone, such as `relu`, `ReLU` or `He3`."""
    if hermite := re.fullmatch(r"(?:He|[Hh]ermite)_?([0-9]{1,4})", name):
        return lambda u: _hermite(sp.Integer(hermite[1]), u)
    return ACTIVATIONS.get(spelled(name, ACTIVATIONS) or "")


def function_named(name: str) -> Builder | None:
    """The builder behind a called name. Only `Phi` minds its case: φ is often the density."""
    return FUNCTIONS.get(name) or FUNCTIONS.get(name.lower()) or BORROWED.get(name.lower()) or activation_named(name)
