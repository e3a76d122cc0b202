"""Reads a formula by walking its Python syntax tree against a list. Nothing in it is ever run."""

import ast
import inspect
import numbers
import operator
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from decimal import Decimal, InvalidOperation
from typing import Any, NoReturn

import mpmath
import sympy as sp

from symglm import limits
from symglm.algebra.build import adopt, build, decimal_number
from symglm.algebra.effort import limited_effort
from symglm.algebra.functions import symbol, z
from symglm.errors import InputError, suggestion
from symglm.formula.vocabulary import FUNCTIONS, activation_named, function_named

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
_COMPARISONS = {ast.Lt: sp.Lt, ast.LtE: sp.Le, ast.Gt: sp.Gt, ast.GtE: sp.Ge, ast.Eq: sp.Eq, ast.NotEq: sp.Ne}
_ARITHMETIC: dict[type, Callable[..., sp.Expr]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: sp.Pow,
}
_CONNECTIVES = {ast.And: sp.And, ast.BitAnd: sp.And, ast.Or: sp.Or, ast.BitOr: sp.Or}
_NOT_A_FORMULA = "This is Python code, not a formula: use numbers, names, + - * / ** and function calls."
_CASES = "Write cases as Piecewise((z, z > 0), (0, True))."
_HINTS = {
    **dict.fromkeys(("where", "if", "ifelse"), _CASES),
    **dict.fromkeys(("step", "theta", "θ"), "The step function is Heaviside(z)."),
    **dict.fromkeys(("pow", "power", "square"), "Write a power as z**2 or z^2."),
    "logistic": "The logistic function is sigmoid(z).",
    "sinc": "Write sin(z)/z.",
}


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
                self._fail_at(position, f"The formula nests more than {limits.NESTING} levels deep.")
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
            self._fail_at(position, f"Syntax error: {error.msg}.{self._syntax_hint()}")
        except (RecursionError, MemoryError):
            raise InputError(f"The formula nests more than {limits.NESTING} levels deep.") from None

    def _syntax_hint(self) -> str:
        if re.search(r"\b(import|def|class|lambda\b.*:)", self.text):
            return " " + _NOT_A_FORMULA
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

    def formula(self, node: ast.expr, depth: int = 0) -> sp.Expr:
        if depth > limits.NESTING:
            self.fail(node, f"The formula nests more than {limits.NESTING} levels deep.")
        with self.pointing_at(node):
            match node:
                case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
                    return self._number(node)
                case ast.Name(id=name):
                    return self._name(name)
                case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                    operand_value = self.formula(operand, depth + 1)
                    return -operand_value if isinstance(sign, ast.USub) else operand_value
                case ast.BinOp(op=operation) if type(operation) in _ARITHMETIC:
                    return self._chain(node, depth + 1)
                case ast.Call(func=ast.Name(id=name)):
                    return self._call(name, node, depth + 1)
                case ast.Compare() | ast.BoolOp() | ast.BinOp(op=ast.BitAnd() | ast.BitOr()):
                    return build(sp.Piecewise, (1, self._condition(node, depth + 1)), (0, True))
                case ast.Call(func=ast.Attribute(value=ast.Name(), attr=name)) if function_named(name):
                    raise InputError(f"This is Python code, not a formula: write {name}(…) with no module.")
                case ast.IfExp():
                    raise InputError(_CASES)
                case ast.Subscript(value=ast.Name(id=name)) if function_named(name):
                    raise InputError(f"A function takes round brackets, as in {name}(z).")
                case ast.BinOp(op=ast.Mod() | ast.FloorDiv()):
                    raise InputError("Write mod(a, b) for a % b, and floor(a/b) for a // b.")
                case ast.Constant(value=str()):
                    raise InputError("Quotation marks cannot stand inside a formula.")
                case ast.Tuple():
                    raise InputError("A comma cannot stand here. Decimals take a point: 0.5.")
                case ast.Call(func=ast.BinOp() | ast.Constant() | ast.Call(func=ast.Name())):
                    raise InputError("A product needs its *, as in 2*(z + 1).")
            raise InputError(_NOT_A_FORMULA)

    def _chain(self, node: ast.expr, depth: int) -> sp.Expr:
        # a + b + c + … is a deep tree but no nesting to its author.
        steps = []
        while isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
            steps.append((_ARITHMETIC[type(node.op)], node.right))
            node = node.left
        total = self.formula(node, depth)
        for operation, operand in reversed(steps):
            total = build(operation, total, self.formula(operand, depth))
        return total

    def _number(self, node: ast.Constant) -> sp.Rational:
        digits = self._python.encode()[node.col_offset : node.end_col_offset].decode()
        try:
            return decimal_number(Decimal(digits))
        except InvalidOperation:
            raise InputError("Write numbers in decimal, with sizes from 1e-1000 to 1e1000.") from None

    def _name(self, name: str) -> sp.Expr:
        if name == "pi":
            return sp.pi
        if name.startswith("_"):
            raise InputError(_NOT_A_FORMULA)
        if name.lower() in ("inf", "infinity", "nan", "oo"):
            raise InputError(f"'{name}' is not a finite number.")
        if activation := activation_named(name):
            return activation(z)
        if name in FUNCTIONS:
            raise InputError(f"{name} needs an argument, as in {name}(z).")
        return symbol("lambda" if name == "lambda_" else name)

    def _call(self, name: str, call: ast.Call, depth: int) -> sp.Expr:
        if name.lower() == "piecewise":
            return self._piecewise(call, depth)
        function = function_named(name)
        if function is None:
            if name.startswith("_") or name in ("eval", "exec", "open", "print", "compile", "getattr"):
                raise InputError(_NOT_A_FORMULA)
            raise InputError(f"Unknown function '{name}'. {_hint_for_call(name)}")
        arguments = [self.formula(argument, depth) for argument in call.args]
        keywords = {key: self.formula(value, depth) for key, value in self.keywords(call).items()}
        if activation_named(name):
            options = list(inspect.signature(function).parameters)[1:]
            if options and not keywords and len(arguments) == 1 and arguments[0].is_number:
                raise InputError(f"This would be a constant. For the option, write {name}({options[0]}=…).")
            arguments = arguments or [z]
        check_arguments(name, function, arguments, keywords)
        return build(function, *arguments, **keywords)

    def keywords(self, call: ast.Call) -> dict[str, ast.expr]:
        found = {}
        for keyword in call.keywords:
            if keyword.arg is None or keyword.arg in found:
                self.fail(keyword, f"'{keyword.arg}' is given twice." if keyword.arg else _NOT_A_FORMULA)
            found[keyword.arg] = keyword.value
        return found

    def _piecewise(self, call: ast.Call, depth: int) -> sp.Expr:
        cases = []
        for case in call.args:
            if not (isinstance(case, ast.Tuple) and len(case.elts) == 2):
                self.fail(case, "Each case of Piecewise is a pair (value, condition).")
            cases.append((self.formula(case.elts[0], depth), self._condition(case.elts[1], depth)))
        if call.keywords or all(condition == sp.false for _, condition in cases):
            raise InputError(_CASES)
        return build(sp.Piecewise, *cases)

    def _condition(self, node: ast.expr, depth: int) -> sp.Basic:
        if depth > limits.NESTING:
            self.fail(node, f"The formula nests more than {limits.NESTING} levels deep.")
        match node:
            case ast.Constant(value=bool() as value):
                return sp.true if value else sp.false
            case ast.Name(id="true" | "otherwise"):
                return sp.true
            case ast.Compare(left=left, ops=relations, comparators=rest) if all(
                type(relation) in _COMPARISONS for relation in relations
            ):
                sides = [self.formula(side, depth + 1) for side in (left, *rest)]
                links = zip(relations, sides, sides[1:], strict=False)
                return sp.And(*(build(_COMPARISONS[type(relation)], a, b) for relation, a, b in links))
            case ast.BoolOp(op=connective, values=parts):
                return _CONNECTIVES[type(connective)](*(self._condition(part, depth + 1) for part in parts))
            case ast.BinOp(op=ast.BitAnd() | ast.BitOr() as bitwise, left=left, right=right):
                both = self._condition(left, depth + 1), self._condition(right, depth + 1)
                return _CONNECTIVES[type(bitwise)](*both)
            case ast.UnaryOp(op=ast.Not() | ast.Invert(), operand=operand):
                return sp.Not(self._condition(operand, depth + 1))
        self.fail(node, "Expected a condition such as z > 0, (z > 0) & (z < 1) or True.")


def _hint_for_call(name: str) -> str:
    if name.lower() in _HINTS:
        return _HINTS[name.lower()]
    if len(name) == 1 or name == "pi":
        return f"A product needs its *, as in {name}*(z + 1)."
    if name in ("normal", "bernoulli", "rademacher", "uniform"):
        return f"Give a random variable a name, as in z + A with --random 'A={name}(…)'."
    return suggestion(name, [*FUNCTIONS, "Piecewise"])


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


def as_formula(given: Any) -> sp.Expr:
    """An exact SymPy expression from text, a Python or mpmath number, or a SymPy expression."""
    if isinstance(given, str):
        source = Source(given)
        with limited_effort():
            return source.formula(source.tree)
    if isinstance(given, sp.Lambda) and len(given.variables) == 1:
        return as_formula(given(z))
    if isinstance(given, sp.Expr):
        with nullcontext() if given.is_Atom else limited_effort():
            return adopt(given)
    if getattr(given, "ndim", None) == 0 and not isinstance(given, numbers.Number):
        given = given[()]
    if isinstance(given, numbers.Rational) and not isinstance(given, bool):
        return build(sp.Rational, int(given.numerator), int(given.denominator))
    if hasattr(given, "_mpf_") and mpmath.isfinite(given):
        mantissa, exponent = mpmath.libmp.to_man_exp(given._mpf_)
        return (-1 if given < 0 else 1) * abs(int(mantissa)) * build(sp.Pow, sp.Integer(2), sp.Integer(exponent))
    if isinstance(given, Decimal | numbers.Real) and not isinstance(given, bool):
        return decimal_number(Decimal(str(given)))
    if callable(given):
        raise InputError("A Python function cannot be analysed. Give a formula, as 'tanh(z)' or sp.tanh(sg.z).")
    raise InputError(f"Expected a number or a formula, not {type(given).__name__} {given!r:.40}.")


def as_number(given: Any, name: str) -> sp.Expr:
    """An exact real constant; `name` says in an error what it was for."""
    try:
        number = as_formula(given)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if number.free_symbols:
        raise InputError(f"{name} must be a number, not '{number}'.")
    return number
