"""Says what is wrong with a formula or a distribution in helpful words, and points at the place."""

import ast
import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from symglm import limits
from symglm.algebra.build import expression
from symglm.errors import InputError, suggestion
from symglm.formula.meaning import meaning
from symglm.formula.parser import CASES, NOT_A_FORMULA, TOO_DEEP, respelled
from symglm.formula.terms import Term, term
from symglm.formula.vocabulary import FUNCTIONS, activation_named, function_named
from symglm.model.components import Components
from symglm.model.families import FAMILY_NAMES, LawSource, family_name

_PYTHON = ("eval", "exec", "open", "print", "compile", "getattr")
_INDICATOR = "An indicator is a comparison in round brackets: (z > 0)."
_ROUND_BRACKETS = "Use round brackets, not braces or square ones, as in z^(2) and max(0, z)."
_POWER_OF_FUNCTION = rf"(?i)\b({'|'.join(FUNCTIONS)}) ?(\^|\*\*|[²³⁻])"
# For text that is not even Python. The first pattern that is found gives the hint.
_SYNTAX_HINTS = {
    r"\b(import|def|class|lambda\b.*:)": NOT_A_FORMULA,
    r"^\w+(\(\w+\))? ?=[^=]": "Write only the right-hand side.",
    r"\.[*/^]": "Leave out the dot of .*, ./ and .^.",
    "√": "Write sqrt(z) for √z.",
    r"(\b1|𝟙)_?[{\[]|𝟙": _INDICATOR,
    r"[_^]\{?\+|[₊⁺]": "The positive part is max(z, 0).",
    "[⁰¹⁴-⁹⁻]": "Write a power as z^4 or z^(-1).",
    "[⌊⌈]": "Write floor(z) or ceil(z).",
    "[÷∗⋅½¼¾（）]": "Type it with * / ( ) and digits.",
    r"\?.*:": CASES,
    r"&&|\|\|": "Join conditions as (z > 0) & (z < 1), with | for or.",
    r"_\{": "Write a subscript without braces, as in a_1.",
    r"(\b(?!discrete)\w+|\^)\{": _ROUND_BRACKETS,
    r"= ?-?[0-9]+,[0-9]": "Decimals take a point: 0.5.",
    rf"(?i)\b({'|'.join(FUNCTIONS)}|sgn) \w": "A function needs brackets, as in tanh(z).",
    r"\|.*\|": "Write abs(z) for |z|.",
    r"\b[0-9.]+ ?[A-Za-z]|[\w)] \w|\)\w": "A product needs its *, as in 2*z.",
}
_HINTS = {
    **dict.fromkeys(("where", "if", "ifelse"), CASES),
    **dict.fromkeys(("step", "theta", "θ", "h"), "The step function is Heaviside(z)."),
    **dict.fromkeys(("logistic", "σ", "sigma", "sigm"), "The logistic function is sigmoid(z)."),
    **dict.fromkeys(("f", "g"), "Write out the function itself, as in tanh(z)."),
    **dict.fromkeys(("i", "ind", "indicator"), _INDICATOR),
    **dict.fromkeys(("pow", "power", "square"), "Write a power as z**2 or z^2."),
    "logit": "Write log(u/(1 - u)).",
    "q": "The Gaussian tail is Phi(-z).",
    "φ": "Write out the activation, as in tanh(z). The Gaussian distribution function is Phi(z).",
    "sinc": "Write sin(z)/z.",
}
_CONFUSED_WITH = {"logistic": "sigmoid", "exponential": "exp"}
_LAW_HINTS = {
    **dict.fromkeys(("gaussian", "gauss", "n"), "Did you mean 'normal'?"),
    **dict.fromkeys(("binary", "ising", "bimodal"), "The law of ±1 is rademacher."),
    **dict.fromkeys(("spike_and_slab", "spike_slab", "spikeslab"), "Did you mean 'gauss_bernoulli'?"),
    **dict.fromkeys(("delta", "dirac"), "A point mass is discrete({0: 1}), or just the number inside a mixture."),
}


class _PointedError(InputError):
    """An InputError that already shows its place in the text."""


class HintingSource(LawSource):
    """It only refuses more. Each part is built in SymPy, which refuses what is too large or not real."""

    def parsed(self) -> ast.expr:
        if not self.text:
            raise InputError("The formula is empty.")
        depth = 0
        for position, character in enumerate(self.python):
            depth += (character in "([{") - (character in ")]}")
            if depth > limits.NESTING:
                self._fail_at(position, TOO_DEEP)
            if character in "\\$":
                self._fail_at(position, "Syntax error: write a formula as text, such as tanh(z)/2, not as LaTeX.")
            if character in "#;" or not character.isprintable():
                self._fail_at(position, f"Syntax error: {character!r} has no meaning in a formula.")
        if long_number := re.search(rf"[0-9]{{{limits.NUMBER_DIGITS + 1}}}", self.python):
            self._fail_at(long_number.start(), f"Numbers are limited to {limits.NUMBER_DIGITS} digits.")
        if hyphen := re.match(r"(leaky|hard|gauss)-(relu|tanh|sigmoid|bernoulli)\b", self.python, re.IGNORECASE):
            self._fail_at(hyphen.end(1), f"A hyphen is a minus sign. Write {hyphen[0].lower().replace('-', '_')}.")
        try:
            return super().parsed()
        except SyntaxError as error:
            position = error.offset - 1 if error.offset else len(self.python)
            hint = next((hint for pattern, hint in _SYNTAX_HINTS.items() if re.search(pattern, self.text)), "")
            self._fail_at(position, f"Syntax error: {error.msg}. {hint}".rstrip())

    def _fail_at(self, position: int, message: str) -> NoReturn:
        columns = [column for column, spelling in respelled(self.text) for _ in spelling]
        column = columns[position] if position < len(columns) else len(self.text)
        start = max(0, column - 50)
        excerpt = "".join(c if c.isprintable() else "?" for c in self.text[start : column + 25])
        raise _PointedError(f"{message}\n    {excerpt}\n    {' ' * (column - start)}^") from None

    def fail(self, node: ast.expr | ast.keyword, message: str) -> NoReturn:
        self._fail_at(len(self.python.encode()[: node.col_offset].decode()), message)

    @contextmanager
    def _pointing_at(self, node: ast.expr) -> Iterator[None]:
        try:
            yield
        except _PointedError:
            raise
        except InputError as error:
            self.fail(node, str(error))

    def formula(self, node: ast.expr, depth: int = 0) -> Term:
        with self._pointing_at(node):
            expression(typed := super().formula(node, depth))
        return typed

    def law(self, node: ast.expr) -> Components:
        with self._pointing_at(node):
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult):
                raise InputError("Write a mixture as mixture((0.3, normal()), (0.7, laplace())).")
            if (name := family_name(node)) is not None and name not in FAMILY_NAMES:
                other = f"{suggestion(name, FAMILY_NAMES)} Or give a formula in x: density(exp(-x**4))."
                raise InputError(f"Unknown distribution '{name}'. {_LAW_HINTS.get(name.lower(), other)}")
            if name in ("normal", "gauss_bernoulli") and isinstance(node, ast.Call) and len(node.args) > 1:
                self.fail(node.args[1], "A bare second argument is ambiguous: write var=… or std=….")
            return super().law(node)

    def name(self, name: str) -> Term:
        if name.startswith("_"):
            raise InputError(NOT_A_FORMULA)
        if name.lower() in ("inf", "infinity", "nan", "oo"):
            raise InputError(f"'{name}' is not a finite number.")
        if name in FUNCTIONS and not activation_named(name):
            raise InputError(f"{name} needs an argument, as in {name}(z).")
        return super().name(name)

    def called(self, name: str, function: Callable[..., Any], given: list[Term], keywords: dict[str, Term]) -> Any:
        known = list(inspect.signature(function).parameters)
        if activation_named(name) and known[1:] and not keywords and len(given) == 1 and not given[0].free_symbols:
            raise InputError(f"This would be a constant. For the option, write {name}({known[1]}=…).")
        for keyword in keywords:
            if keyword not in known:
                hint = suggestion(keyword, set(known) - {"u"})
                raise InputError(f"{name} has no argument '{keyword.rstrip('_')}'. {hint}")
        if name in _CONFUSED_WITH and given == [term("z")]:
            raise InputError(f"{name}(…) is a distribution. The function is {_CONFUSED_WITH[name]}(z).")
        if name == "exponential" and any(meaning(rate).is_zero for rate in (*given, *keywords.values())):
            raise InputError("The rate must be positive.")
        return super().called(name, function, given, keywords)

    def complaint(self, node: ast.expr) -> str:
        match node:
            case ast.Call(func=ast.Name(id=name), args=given) if not (name.startswith("_") or name in _PYTHON):
                return f"Unknown function '{name}'. {_hint_for_call(name, given)}"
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
            case ast.Call() if re.search(_POWER_OF_FUNCTION, self.text):
                return "A power follows the argument, as in tanh(z)^2. An inverse has its own name, such as atanh."
            case ast.Subscript(slice=ast.Compare()):
                return _INDICATOR
            case ast.Set() | ast.List() | ast.Subscript(value=ast.Constant()):
                return _ROUND_BRACKETS
            case ast.Call(func=ast.BinOp() | ast.Constant() | ast.Call(func=ast.Name())):
                return "A product needs its *, as in 2*(z + 1)."
        return NOT_A_FORMULA


def _hint_for_call(name: str, given: list[ast.expr]) -> str:
    product = f"A product needs its *, as in {name}*(z + 1)."
    if name.lower() in _HINTS:
        is_factor = len(name) == 1 and any(isinstance(getattr(part, "op", None), ast.Add | ast.Sub) for part in given)
        return f"{product} " * is_factor + _HINTS[name.lower()]
    if len(name) == 1 or name == "pi":
        return product
    if name in ("normal", "bernoulli", "rademacher", "uniform"):
        return f"Give a random variable a name, as in z + A with --random 'A={name}(…)'."
    return suggestion(name, [*FUNCTIONS, "Piecewise"])
