"""The named families of distributions, and how their text is read."""

import ast
from collections.abc import Callable, Iterable
from dataclasses import replace
from fractions import Fraction

from symglm import limits
from symglm.errors import InputError, suggestion
from symglm.formula.exact import is_endless, is_negative
from symglm.formula.meaning import meaning
from symglm.formula.parser import Source, check_arguments
from symglm.formula.tape import Node
from symglm.formula.terms import Term, term
from symglm.formula.vocabulary import function_named, spelled
from symglm.model.components import (
    EXPONENTIAL,
    LAPLACE,
    LINE,
    LOGISTIC,
    UNIFORM,
    Atom,
    Components,
    Density,
    Gaussian,
    Poisson,
    Shape,
)

_ZERO, _ONE, _HALF = term(0), term(1), term(Fraction(1, 2))


def _normal(mean: Term = _ZERO, *, var: Term | None = None, std: Term | None = None, weight: Term = _ONE) -> Components:
    if var is not None and std is not None:
        raise InputError("Give either var= or std=, not both.")
    if std is not None and is_negative(meaning(std)):
        raise InputError(f"std must not be negative, but it is {meaning(std)}.")
    return (Gaussian(weight, mean, std**2 if std is not None else _ONE if var is None else var),)


def _gauss_bernoulli(p: Term, *, mean: Term = _ZERO, var: Term | None = None, std: Term | None = None) -> Components:
    return (Atom(_ONE - p, _ZERO), *_normal(mean, var=var, std=std, weight=p))


def _density(formula: Term, low: Term = LINE[0], high: Term = LINE[1]) -> Components:
    in_another_name = (
        formula.free_symbols and not formula.has("x") and any(is_endless(meaning(end)) for end in (low, high))
    )
    if formula.has("z") or low.has("x") or high.has("x") or in_another_name:
        raise InputError("Write a density as a formula in x, as in density(exp(-x**4)), with constant ends.")
    return (Density(_ONE, Shape(formula, low, high)),)


FAMILIES: dict[str, Callable[..., Components]] = {
    "normal": lambda mean=_ZERO, *, var=None, std=None: _normal(mean, var=var, std=std),
    "rademacher": lambda p=_HALF: (Atom(_ONE - p, term(-1)), Atom(p, _ONE)),
    "bernoulli": lambda p: (Atom(_ONE - p, _ZERO), Atom(p, _ONE)),
    "gauss_bernoulli": _gauss_bernoulli,
    "uniform": lambda low=_ZERO, high=_ONE: (Density(_ONE, UNIFORM, low, high - low),),
    "laplace": lambda scale=_ONE, *, mean=_ZERO: (Density(_ONE, LAPLACE, mean, scale),),
    "exponential": lambda rate=_ONE: (Density(_ONE, EXPONENTIAL, _ZERO, _ONE / rate),),
    "logistic": lambda scale=_ONE, *, mean=_ZERO: (Density(_ONE, LOGISTIC, mean, scale),),
    "poisson": lambda rate: (Poisson(_ONE, rate),),
    "density": _density,
}
_NAMES = (*FAMILIES, "discrete", "mixture")
_CONFUSED_WITH = {"logistic": "sigmoid", "exponential": "exp"}
_HINTS = {
    **dict.fromkeys(("gaussian", "gauss", "n"), "Did you mean 'normal'?"),
    **dict.fromkeys(("binary", "ising", "bimodal"), "The law of ±1 is rademacher."),
    **dict.fromkeys(("spike_and_slab", "spike_slab", "spikeslab"), "Did you mean 'gauss_bernoulli'?"),
    **dict.fromkeys(("delta", "dirac"), "A point mass is discrete({0: 1}), or just the number inside a mixture."),
}


def names_a_family(node: ast.expr) -> bool:
    """Whether the text, as a whole, is a distribution and not a formula."""
    name = _family_name(node)
    return name in _NAMES and (isinstance(node, ast.Call) or name == "rademacher")


def _family_name(node: ast.expr) -> str | None:
    head = node.func if isinstance(node, ast.Call) else node
    return spelled(head.id, _NAMES) or head.id if isinstance(head, ast.Name) else None


def mixed(parts: Iterable[tuple[Term, Components]]) -> Components:
    return tuple(replace(part, weight=weight * part.weight) for weight, group in parts for part in group)


def read_components(source: Source, node: ast.expr) -> Components:
    with source.pointing_at(node):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult):
            raise InputError("Write a mixture as mixture((0.3, normal()), (0.7, laplace())).")
        name = _family_name(node)
        if name is None:
            raise InputError("Expected a distribution, such as normal() or discrete({-1: 1/2, 1: 1/2}).")
        if name not in _NAMES:
            hint = (
                _HINTS.get(name.lower()) or f"{suggestion(name, _NAMES)} Or give a formula in x: density(exp(-x**4))."
            )
            raise InputError(f"Unknown distribution '{name}'. {hint}")
        call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
        components = {"discrete": _read_discrete, "mixture": _read_mixture}.get(name, _read_named)(source, call)
        if len(components) > limits.BRANCHES:
            raise InputError(f"A distribution is limited to {limits.BRANCHES} values or components.")
        return components


def _read_named(source: Source, call: ast.Call) -> Components:
    name = str(_family_name(call))
    if name in ("normal", "gauss_bernoulli") and len(call.args) > 1:
        source.fail(call.args[1], "A bare second argument is ambiguous: write var=… or std=….")

    def argument(node: ast.expr) -> Term:
        infinite = ast.unparse(node).lstrip("+-") in ("inf", "oo") and name == "density"
        return LINE[ast.unparse(node)[0] != "-"] if infinite else source.formula(node)

    arguments = [argument(node) for node in call.args]
    keywords = {key: argument(value) for key, value in source.keywords(call).items()}
    check_arguments(name, FAMILIES[name], arguments, keywords)
    if name in _CONFUSED_WITH and arguments == [term("z")]:
        raise InputError(f"{name}(…) is a distribution. The function is {_CONFUSED_WITH[name]}(z).")
    if name == "exponential" and any(meaning(rate).is_zero for rate in (*arguments, *keywords.values())):
        raise InputError("The rate must be positive.")
    return FAMILIES[name](*arguments, **keywords)


def _read_discrete(source: Source, call: ast.Call) -> Components:
    table = call.args[0] if len(call.args) == 1 and not call.keywords else None
    if not isinstance(table, ast.Dict) or not table.keys:
        raise InputError("Write discrete({value: probability, …}).")
    atoms: dict[Node, Atom] = {}
    for key, probability in zip(table.keys, table.values, strict=True):
        value = source.formula(key or table)
        if meaning(value) in atoms:
            source.fail(key or table, f"The value {meaning(value)} is listed twice.")
        atoms[meaning(value)] = Atom(source.formula(probability), value)
    return tuple(atoms.values())


def _read_mixture(source: Source, call: ast.Call) -> Components:
    entries = call.args[0].elts if len(call.args) == 1 and isinstance(call.args[0], ast.List) else call.args
    pairs = [entry.elts for entry in entries if isinstance(entry, ast.Tuple) and len(entry.elts) == 2]
    if call.keywords or not pairs or len(pairs) < len(entries):
        raise InputError("Write mixture((weight, distribution), …), as in mixture((0.3, normal()), (0.7, 0)).")

    def part(node: ast.expr) -> Components:
        name = _family_name(node) or ""
        is_law = name in _NAMES or (isinstance(node, ast.Call) and not function_named(name))
        return read_components(source, node) if is_law else (Atom(_ONE, source.formula(node)),)

    return mixed((source.formula(weight), part(law)) for weight, law in pairs)
