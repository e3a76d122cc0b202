"""Reads a formula by walking its Python syntax tree against a list. Nothing in it is ever run."""

import ast
import inspect
import numbers
import operator
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from typing import Any, NoReturn

import mpmath

from symglm import limits
from symglm.errors import InputError, suggestion
from symglm.formula.terms import FALSE, TRUE, Term, call, term
from symglm.formula.vocabulary import FUNCTIONS, Builder, activation_named, function_named

# Python reads `^` with the wrong precedence and `lambda` as a keyword; the rest comes from pasted text.
_RESPELLINGS = {
    "^": "**",
    "lambda": "lambda_",
    "−": "-",
    "–": "-",
    "×": "*",
    "·": "*",
    "²": "**2",
    "³": "**3",
}
_RESPELLINGS |= {"π": "pi", "Φ": "Phi", "≤": "<=", "≥": ">="}
_TOKEN = re.compile(r"\blambda\b|.", re.DOTALL)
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


class _PointedError(InputError):
    """An InputError that already shows its place in the text."""


class Source:
    """One line of a user's text, its syntax tree, and errors that point into it."""

    def __init__(self, text: str) -> None:
        if len(text) > limits.FORMULA_CHARACTERS:
            raise InputError(f"A formula is limited to {limits.FORMULA_CHARACTERS} characters.")
        self.text = " ".join(text.split())
        if not self.text:
            raise InputError("The formula is empty.")
        self._python = ""
        self._columns: list[int] = []
        for token in _TOKEN.finditer(self.text):
            spelling = _RESPELLINGS.get(token[0], token[0])
            self._python += spelling
            self._columns += [token.start()] * len(spelling)
        self._columns.append(len(self.text))
        self.tree = self._parse()

    def _parse(self) -> ast.expr:
        depth = 0
        for position, character in enumerate(self._python):
            depth += (character in "([{") - (character in ")]}")
            if depth > limits.NESTING:
                self._fail_at(position, TOO_DEEP)
            if character in "\\$":
                self._fail_at(position, "Syntax error: write a formula as text, such as tanh(z)/2, not as LaTeX.")
            if character in "#;" or not character.isprintable():
                self._fail_at(position, f"Syntax error: {character!r} has no meaning in a formula.")
        if long_number := re.search(rf"[0-9]{{{limits.NUMBER_DIGITS + 1}}}", self._python):
            self._fail_at(long_number.start(), f"Numbers are limited to {limits.NUMBER_DIGITS} digits.")
        if hyphen := re.match(r"(leaky|hard|gauss)-(relu|tanh|sigmoid|bernoulli)\b", self._python, re.IGNORECASE):
            self._fail_at(hyphen.end(1), f"A hyphen is a minus sign. Write {hyphen[0].lower().replace('-', '_')}.")
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(self._python, mode="eval").body
        except SyntaxError as error:
            position = error.offset - 1 if error.offset else len(self._python)
            self._fail_at(position, f"Syntax error: {error.msg}.{self.syntax_hint()}")
        except (RecursionError, MemoryError):
            raise InputError(TOO_DEEP) from None

    def syntax_hint(self) -> str:
        return ""

    def complaint(self, node: ast.expr) -> str:
        """Why this part is no formula."""
        return NOT_A_FORMULA

    def inspected(self, part: Term) -> Term:
        """Each part passes through here as it is read, so that an error in it can point at its place."""
        return part

    def _fail_at(self, position: int, message: str) -> NoReturn:
        column = self._columns[min(position, len(self._python))]
        start = max(0, column - 50)
        excerpt = "".join(c if c.isprintable() else "?" for c in self.text[start : column + 25])
        raise _PointedError(f"{message}\n    {excerpt}\n    {' ' * (column - start)}^") from None

    def fail(self, node: ast.expr | ast.keyword, message: str) -> NoReturn:
        self._fail_at(len(self._python.encode()[: node.col_offset].decode()), message)

    @contextmanager
    def pointing_at(self, node: ast.expr) -> Iterator[None]:
        try:
            yield
        except _PointedError:
            raise
        except InputError as error:
            self.fail(node, str(error))

    def formula(self, node: ast.expr, depth: int = 0) -> Term:
        if depth > limits.NESTING:
            self.fail(node, TOO_DEEP)
        with self.pointing_at(node):
            match node:
                case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
                    return self._number(node)
                case ast.Name(id=name):
                    return self._name(name)
                case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                    inner = self.formula(operand, depth + 1)
                    return -inner if isinstance(sign, ast.USub) else inner
                case ast.BinOp(op=operation) if type(operation) in _ARITHMETIC:
                    return self._chain(node, depth + 1)
                case ast.Call(func=ast.Name(id=name)) if name.lower() == "piecewise":
                    return self.inspected(self._piecewise(node, depth + 1))
                case ast.Call(func=ast.Name(id=name)) if function := function_named(name):
                    return self.inspected(self._call(name, function, node, depth + 1))
                case ast.Compare() | ast.BoolOp() | ast.BinOp(op=ast.BitAnd() | ast.BitOr()):
                    return self.inspected(call("piecewise", 1, self._condition(node, depth + 1), 0, TRUE))
            raise InputError(self.complaint(node))

    def _chain(self, node: ast.expr, depth: int) -> Term:
        # a + b + c + … is a deep tree but no nesting to its author.
        steps = []
        while isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
            steps.append((_ARITHMETIC[type(node.op)], node.right))
            node = node.left
        total = self.formula(node, depth)
        for operation, operand in reversed(steps):
            total = self.inspected(operation(total, self.formula(operand, depth)))
        return total

    def _number(self, node: ast.Constant) -> Term:
        digits = self._python.encode()[node.col_offset : node.end_col_offset].decode()
        try:
            return decimal_number(Decimal(digits))
        except InvalidOperation:
            raise InputError("Write numbers in decimal, with sizes from 1e-1000 to 1e1000.") from None

    def _name(self, name: str) -> Term:
        if name == "pi":
            return call("pi")
        if name.startswith("_"):
            raise InputError(NOT_A_FORMULA)
        if name.lower() in ("inf", "infinity", "nan", "oo"):
            raise InputError(f"'{name}' is not a finite number.")
        if activation := activation_named(name):
            return activation(term("z"))
        if name in FUNCTIONS:
            raise InputError(f"{name} needs an argument, as in {name}(z).")
        return term("lambda" if name == "lambda_" else name)

    def _call(self, name: str, function: Builder, node: ast.Call, depth: int) -> Term:
        arguments = [self.formula(argument, depth) for argument in node.args]
        keywords = {key: self.formula(value, depth) for key, value in self.keywords(node).items()}
        if activation_named(name):
            options = list(inspect.signature(function).parameters)[1:]
            if options and not keywords and len(arguments) == 1 and not arguments[0].free_symbols:
                raise InputError(f"This would be a constant. For the option, write {name}({options[0]}=…).")
            arguments = arguments or [term("z")]
        check_arguments(name, function, arguments, keywords)
        return function(*arguments, **keywords)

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


def check_arguments(name: str, function: Callable[..., Any], given: list[Any], keywords: dict[str, Any]) -> None:
    """Raise an InputError unless `function` can be called with these arguments."""
    signature = inspect.signature(function)
    for keyword in keywords:
        if keyword not in signature.parameters:
            hint = suggestion(keyword, signature.parameters.keys() - {"u"})
            raise InputError(f"{name} has no argument '{keyword.rstrip('_')}'. {hint}")
    try:
        signature.bind(*given, **keywords)
    except TypeError as error:
        raise InputError(f"Wrong arguments for {name}: {error}.") from None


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
    if hasattr(given, "_mpf_") and mpmath.isfinite(given):
        mantissa, exponent = mpmath.libmp.to_man_exp(given._mpf_)
        return term((-1 if given < 0 else 1) * abs(int(mantissa))) * term(2) ** int(exponent)
    if isinstance(given, Decimal | numbers.Real) and not isinstance(given, bool):
        return decimal_number(Decimal(str(given)))
    return None
