"""The named families of distributions, and how their text is read."""

import ast
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

from symglm import limits
from symglm.errors import InputError
from symglm.formula.exact import is_endless, is_negative
from symglm.formula.meaning import meaning
from symglm.formula.parser import Source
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
FAMILY_NAMES = (*FAMILIES, "discrete", "mixture")


def family_name(node: ast.expr) -> str | None:
    head = node.func if isinstance(node, ast.Call) else node
    return spelled(head.id, FAMILY_NAMES) or head.id if isinstance(head, ast.Name) else None


class LawSource(Source):
    """Text that may also be a distribution."""

    def law(self, node: ast.expr) -> Components:
        if (name := family_name(node)) not in FAMILY_NAMES:
            raise InputError("Expected a distribution, such as normal() or discrete({-1: 1/2, 1: 1/2}).")
        call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
        components = {"discrete": self._discrete, "mixture": self._mixture}.get(name, self._named)(call)
        if len(components) > limits.BRANCHES:
            raise InputError(f"A distribution is limited to {limits.BRANCHES} values or components.")
        return components

    def _named(self, call: ast.Call) -> Components:
        name = str(family_name(call))

        def argument(node: ast.expr) -> Term:
            is_endless = ast.unparse(node).lstrip("+-") in ("inf", "oo") and name == "density"
            return LINE[ast.unparse(node)[0] != "-"] if is_endless else self.formula(node)

        keywords = {key: argument(value) for key, value in self.keywords(call).items()}
        return self.called(name, FAMILIES[name], [argument(node) for node in call.args], keywords)

    def _discrete(self, call: ast.Call) -> Components:
        table = call.args[0] if len(call.args) == 1 and not call.keywords else None
        if not isinstance(table, ast.Dict) or not table.keys:
            raise InputError("Write discrete({value: probability, …}).")
        atoms: dict[Node, Atom] = {}
        for key, probability in zip(table.keys, table.values, strict=True):
            if meaning(value := self.formula(key or table)) in atoms:
                self.fail(key or table, f"The value {meaning(value)} is listed twice.")
            atoms[meaning(value)] = Atom(self.formula(probability), value)
        return tuple(atoms.values())

    def _mixture(self, call: ast.Call) -> Components:
        entries = call.args[0].elts if len(call.args) == 1 and isinstance(call.args[0], ast.List) else call.args
        pairs = [entry.elts for entry in entries if isinstance(entry, ast.Tuple) and len(entry.elts) == 2]
        if call.keywords or not pairs or len(pairs) < len(entries):
            raise InputError("Write mixture((weight, distribution), …), as in mixture((0.3, normal()), (0.7, 0)).")

        def parts(node: ast.expr) -> Components:
            name = family_name(node) or ""
            is_law = name in FAMILY_NAMES or (isinstance(node, ast.Call) and not function_named(name))
            return self.law(node) if is_law else (Atom(_ONE, self.formula(node)),)

        return tuple(replace(p, weight=self.formula(weight) * p.weight) for weight, law in pairs for p in parts(law))
