"""Reads a formula by walking its Python syntax tree against a list. Nothing in it is ever run."""

import ast
import inspect
import numbers
import operator
import re
import warnings
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from typing import Any, NoReturn

import mpmath

from symglm import limits
from symglm.errors import InputError
from symglm.formula.terms import FALSE, TRUE, Term, call, term
from symglm.formula.vocabulary import Builder, activation_named, function_named

# Python reads `^` with the wrong precedence and `lambda` as a keyword; the rest comes from pasted text.
_PASTED = {"−": "-", "–": "-", "×": "*", "·": "*", "²": "**(2)", "³": "**(3)", "≤": "<=", "≥": ">="}
_RESPELLINGS = {"^": "**", "lambda": "lambda_", "π": "pi", "Φ": "Phi", **_PASTED}
_TOKEN = re.compile(r"\blambda\b|.", re.DOTALL)
_STACKED_POWERS = re.compile(r"[²³]\s*([²³^]|\*\*)")
_COMPARISONS = {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"}
_ARITHMETIC: dict[type, Callable[[Term, Term], Term]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
_CONNECTIVES = {ast.And: "and", ast.BitAnd: "and", ast.Or: "or", ast.BitOr: "or"}

TOO_DEEP = f"The formula nests more than {limits.NESTING} levels deep."
TOO_LARGE = f"Numbers are limited to {limits.NUMBER_DIGITS} digits, and to sizes from 1e-1000 to 1e1000."
CASES = "Write cases as Piecewise((z, z > 0), (0, True))."
NOT_A_FORMULA = "This is Python code, not a formula: use numbers, names, + - * / ** and function calls."


def respelled(text: str) -> list[tuple[int, str]]:
    """The column of each token, and how Python spells it."""
    return [(token.start(), _RESPELLINGS.get(token[0], token[0])) for token in _TOKEN.finditer(text)]


class Source:
    """One line of a user's text, and its syntax tree. A subclass may word the errors better."""

    def __init__(self, text: str) -> None:
        if len(text) > limits.FORMULA_CHARACTERS:
            raise InputError(f"A formula is limited to {limits.FORMULA_CHARACTERS} characters.")
        if stacked := _STACKED_POWERS.search(text):
            raise InputError(f"'{stacked[0]}' can be read in two ways. Write such powers with ^ and parentheses.")
        self.text = " ".join(text.split())
        self.python = "".join(spelling for _, spelling in respelled(self.text))
        try:
            with warnings.catch_warnings(action="ignore"):
                self.tree = self.parsed()
        except (RecursionError, MemoryError):
            raise InputError(TOO_DEEP) from None
        except SyntaxError as error:
            raise InputError(f"Syntax error: {error.msg}.") from None

    def parsed(self) -> ast.expr:
        return ast.parse(self.python, mode="eval").body

    def complaint(self, node: ast.expr) -> str:
        """Why this part is no formula."""
        return NOT_A_FORMULA

    def fail(self, node: ast.expr | ast.keyword, message: str) -> NoReturn:
        raise InputError(message)

    def formula(self, node: ast.expr, depth: int = 0) -> Term:
        if depth > limits.NESTING:
            self.fail(node, TOO_DEEP)
        match node:
            case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
                return self._number(node)
            case ast.Name(id=name):
                return self.name(name)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                inner = self.formula(operand, depth + 1)
                return -inner if isinstance(sign, ast.USub) else inner
            case ast.BinOp(op=operation) if type(operation) in _ARITHMETIC:
                return self._chain(node, depth + 1)
            case ast.Call(func=ast.Name(id=name)) if name.lower() == "piecewise":
                return self._piecewise(node, depth + 1)
            case ast.Call(func=ast.Name(id=name)) if function := function_named(name):
                return self._call(name, function, node, depth + 1)
            case ast.Compare() | ast.BoolOp() | ast.BinOp(op=ast.BitAnd() | ast.BitOr()):
                return call("piecewise", 1, self._condition(node, depth + 1), 0, TRUE)
        raise InputError(self.complaint(node))

    def _chain(self, node: ast.expr, depth: int) -> Term:
        # a + b + c + … is a deep tree but no nesting to its author.
        steps = []
        while isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
            steps.append((_ARITHMETIC[type(node.op)], node.right))
            node = node.left
        total = self.formula(node, depth)
        for operation, operand in reversed(steps):
            total = operation(total, self.formula(operand, depth))
        return total

    def _number(self, node: ast.Constant) -> Term:
        digits = self.python.encode()[node.col_offset : node.end_col_offset].decode()
        try:
            return decimal_number(Decimal(digits))
        except InvalidOperation:
            raise InputError("Write numbers in decimal, with sizes from 1e-1000 to 1e1000.") from None

    def name(self, name: str) -> Term:
        if activation := activation_named(name):
            return activation(term("z"))
        return call("pi") if name == "pi" else term("lambda" if name == "lambda_" else name)

    def _call(self, name: str, function: Builder, node: ast.Call, depth: int) -> Term:
        arguments = [self.formula(argument, depth) for argument in node.args]
        keywords = {key: self.formula(value, depth) for key, value in self.keywords(node).items()}
        return self.called(name, function, arguments or [term("z")] * bool(activation_named(name)), keywords)

    def called(self, name: str, function: Callable[..., Any], given: list[Term], keywords: dict[str, Term]) -> Any:
        """A function of the vocabulary, or a family of distributions, with these arguments."""
        try:
            inspect.signature(function).bind(*given, **keywords)
        except TypeError as error:
            raise InputError(f"Wrong arguments for {name}: {error}.") from None
        return function(*given, **keywords)

    def keywords(self, call: ast.Call) -> dict[str, ast.expr]:
        found = {}
        for keyword in call.keywords:
            if keyword.arg is None or keyword.arg in found:
                self.fail(keyword, f"'{keyword.arg}' is given twice." if keyword.arg else NOT_A_FORMULA)
            found[keyword.arg] = keyword.value
        return found

    def _piecewise(self, node: ast.Call, depth: int) -> Term:
        parts = []
        for case in node.args:
            if not (isinstance(case, ast.Tuple) and len(case.elts) == 2):
                self.fail(case, "Each case of Piecewise is a pair (value, condition).")
            parts += [self.formula(case.elts[0], depth), self._condition(case.elts[1], depth)]
        if node.keywords or not parts:
            raise InputError(CASES)
        return call("piecewise", *parts)

    def _condition(self, node: ast.expr, depth: int) -> Term:
        if depth > limits.NESTING:
            self.fail(node, TOO_DEEP)
        match node:
            case ast.Constant(value=bool() as value):
                return TRUE if value else FALSE
            case ast.Name(id="true" | "otherwise"):
                return TRUE
            case ast.Compare(left=left, ops=relations, comparators=rest) if all(
                type(relation) in _COMPARISONS for relation in relations
            ):
                sides = [self.formula(side, depth + 1) for side in (left, *rest)]
                links = zip(relations, sides, sides[1:], strict=False)
                return call("and", *(call(_COMPARISONS[type(relation)], a, b) for relation, a, b in links))
            case ast.BoolOp(op=connective, values=parts):
                return call(_CONNECTIVES[type(connective)], *(self._condition(part, depth + 1) for part in parts))
            case ast.BinOp(op=ast.BitAnd() | ast.BitOr() as bitwise, left=left, right=right):
                both = self._condition(left, depth + 1), self._condition(right, depth + 1)
                return call(_CONNECTIVES[type(bitwise)], *both)
            case ast.UnaryOp(op=ast.Not() | ast.Invert(), operand=operand):
                return call("not", self._condition(operand, depth + 1))
        self.fail(node, "Expected a condition such as z > 0, (z > 0) & (z < 1) or True.")


_MPMATH_CONSTANTS = {
    mpmath.pi.name: call("pi"),
    mpmath.e.name: call("exp", 1),
    mpmath.ln2.name: call("log", 2),
    mpmath.ln10.name: call("log", 10),
    mpmath.degree.name: call("pi") / 180,
    mpmath.phi.name: (call("sqrt", 5) + 1) / 2,
}


def decimal_number(number: Decimal) -> Term:
    if not number.is_finite():
        raise InputError(f"{number} is not a finite number.")
    if len(number.as_tuple().digits) > limits.NUMBER_DIGITS or abs(number.adjusted()) > limits.NUMBER_DIGITS:
        raise InputError(TOO_LARGE)
    return term(number)


def plain_number(given: Any) -> Term | None:
    """From a number of Python, NumPy or mpmath. A float stands for the decimal that it prints as."""
    if getattr(given, "ndim", None) == 0 and not isinstance(given, numbers.Number):
        given = given[()]
    if isinstance(given, numbers.Rational) and not isinstance(given, bool):
        return term(Fraction(int(given.numerator), int(given.denominator)))
    if hasattr(given, "_mpf_") and callable(given):
        # Such a constant of mpmath means an irrational number, and not the bits that it shows now.
        if given.name not in _MPMATH_CONSTANTS:
            raise InputError(f"{given.name} cannot be written exactly. Round it first, with mpmath.mpf.")
        return _MPMATH_CONSTANTS[given.name]
    if hasattr(given, "_mpf_") and mpmath.isfinite(given):
        mantissa, exponent = mpmath.libmp.to_man_exp(given._mpf_)
        return term((-1 if given < 0 else 1) * abs(int(mantissa))) * term(2) ** int(exponent)
    if isinstance(given, Decimal | numbers.Real) and not isinstance(given, bool):
        return decimal_number(Decimal(str(given)))
    return None
