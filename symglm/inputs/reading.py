"""Reads a formula or a number from whatever a user gives, and says what is wrong with it in helpful words."""

import ast
import numbers
import re
from contextlib import nullcontext
from typing import Any

import sympy as sp

from symglm.algebra.build import expression
from symglm.algebra.effort import limited_effort
from symglm.algebra.functions import Typed, symbol, z
from symglm.algebra.taping import taped, term_of
from symglm.errors import InputError, suggestion
from symglm.formula.exact import is_zero
from symglm.formula.meaning import meaning
from symglm.formula.parser import CASES, NOT_A_FORMULA, Source, plain_number
from symglm.formula.terms import Term
from symglm.formula.vocabulary import FUNCTIONS, function_named

_PYTHON = ("eval", "exec", "open", "print", "compile", "getattr")
_HINTS = {
    **dict.fromkeys(("where", "if", "ifelse"), CASES),
    **dict.fromkeys(("step", "theta", "θ"), "The step function is Heaviside(z)."),
    **dict.fromkeys(("pow", "power", "square"), "Write a power as z**2 or z^2."),
    "logistic": "The logistic function is sigmoid(z).",
    "sinc": "Write sin(z)/z.",
}


class HintingSource(Source):
    """Builds each part in SymPy as it is read, which refuses what is too large or not real."""

    def inspected(self, part: Term) -> Term:
        expression(part)
        return part

    def syntax_hint(self) -> str:
        if re.search(r"\b(import|def|class|lambda\b.*:)", self.text):
            return " " + NOT_A_FORMULA
        if re.match(r"\w+(\(\w+\))? ?=[^=]", self.text):
            return " Write only the right-hand side."
        if re.search(r"\.[*/^]", self.text):
            return " Leave out the dot of .*, ./ and .^."
        if "√" in self.text:
            return " Write sqrt(z) for √z."
        if re.search(r"= ?-?[0-9]+,[0-9]", self.text):
            return " Decimals take a point: 0.5."
        if re.search(rf"\b({'|'.join(FUNCTIONS)}) \w", self.text):
            return " A function needs brackets, as in tanh(z)."
        if self.text.count("|") >= 2:
            return " Write abs(z) for |z|."
        if re.search(r"\b[0-9.]+ ?[A-Za-z]|[\w)] \w|\)\w", self.text):
            return " A product needs its *, as in 2*z."
        return ""

    def complaint(self, node: ast.expr) -> str:
        match node:
            case ast.Call(func=ast.Name(id=name)) if not (name.startswith("_") or name in _PYTHON):
                return f"Unknown function '{name}'. {_hint_for_call(name)}"
            case ast.Call(func=ast.Attribute(value=ast.Name(), attr=name)) if function_named(name):
                return f"This is Python code, not a formula: write {name}(…) with no module."
            case ast.IfExp():
                return CASES
            case ast.Subscript(value=ast.Name(id=name)) if function_named(name):
                return f"A function takes round brackets, as in {name}(z)."
            case ast.BinOp(op=ast.Mod() | ast.FloorDiv()):
                return "Write mod(a, b) for a % b, and floor(a/b) for a // b."
            case ast.Constant(value=str()):
                return "Quotation marks cannot stand inside a formula."
            case ast.Tuple():
                return "A comma cannot stand here. Decimals take a point: 0.5."
            case ast.Call(func=ast.BinOp() | ast.Constant() | ast.Call(func=ast.Name())):
                return "A product needs its *, as in 2*(z + 1)."
        return NOT_A_FORMULA


def _hint_for_call(name: str) -> str:
    if name.lower() in _HINTS:
        return _HINTS[name.lower()]
    if len(name) == 1 or name == "pi":
        return f"A product needs its *, as in {name}*(z + 1)."
    if name in ("normal", "bernoulli", "rademacher", "uniform"):
        return f"Give a random variable a name, as in z + A with --random 'A={name}(…)'."
    return suggestion(name, [*FUNCTIONS, "Piecewise"])


def _adopted(formula: sp.Expr) -> Term:
    for name in sorted(map(str, formula.atoms(sp.Symbol))):
        if not name.isidentifier():
            raise InputError(f"Name symbols with letters, digits and _, such as alpha_1, not {name!r:.40}.")
    for function in formula.atoms(sp.core.function.AppliedUndef):
        raise InputError(f"The function {function.func} has no definition.")
    if formula.has(sp.oo, -sp.oo):
        raise InputError("This is infinite or undefined: look for a division by zero or log(0).")
    return term_of(formula.xreplace({dummy: symbol(dummy.name) for dummy in formula.atoms(sp.Dummy)}))


def _read(given: Any) -> Term:
    if isinstance(given, str):
        source = HintingSource(given)
        return source.formula(source.tree)
    if isinstance(given, sp.Lambda) and len(given.variables) == 1:
        given = given(z)
    if isinstance(given, sp.Expr | Term):
        return _adopted(given) if isinstance(given, sp.Expr) else given
    if (number := plain_number(given)) is not None:
        return number
    if callable(given):
        raise InputError("A Python function cannot be analysed. Give a formula, as 'tanh(z)' or sp.tanh(sg.z).")
    raise InputError(f"Expected a number or a formula, not {type(given).__name__} {given!r:.40}.")


def as_term(given: Any) -> Term:
    """The formula as typed, from text, a Python or mpmath number, or a SymPy expression."""
    with nullcontext() if isinstance(given, numbers.Number | sp.Atom) else limited_effort():
        expression(typed := _read(given))
    return typed


def faithful(typed: Term) -> sp.Expr:
    """SymPy's form of a formula. That of a constant is kept only if the exact rules show it to be the same."""
    found = expression(typed)
    if found.free_symbols or typed.op == "number" or is_zero(taped(found) - meaning(typed)):
        return found
    return Typed(meaning(typed), found)


def as_formula(given: Any) -> sp.Expr:
    return expression(as_term(given))


def as_number(given: Any, name: str) -> sp.Expr:
    """An exact real constant; `name` says in an error what it was for."""
    try:
        number = faithful(as_term(given))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if number.free_symbols:
        raise InputError(f"{name} must be a number, not '{number}'.")
    return number
