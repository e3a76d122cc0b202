"""One formula as LaTeX, in the notation of papers. It needs only amsmath."""

from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.printing.latex import LatexPrinter

from symglm.export import notation
from symglm.symbolic.symbols import Total
from symglm.symbolic.typeset_names import latex_name

_FUNCTIONS = {"Phi": r"\Phi", "DiracDelta": r"\delta", "erfinv": r"\operatorname{erf}^{-1}"}
_FUNCTIONS |= {"Max": r"\max", "Min": r"\min", "Normal": r"\mathcal{N}"}
_SHORT_EXPONENT = 30


def fenced(inner: str, left: str = "(", right: str = ")") -> str:
    is_tall = any(command in inner for command in (r"\frac", r"\int", r"\sum", r"\begin", r"\left"))
    return rf"\mathopen{{}}\left{left}{inner}\right{right}\mathclose{{}}" if is_tall else f"{left}{inner}{right}"


def _powered(text: str, exp: str | None) -> str:
    return text if exp is None else f"{text}^{{{exp}}}"


class MathPrinter(LatexPrinter):
    def __init__(self) -> None:
        super().__init__({"ln_notation": True, "inv_trig_style": "full"})

    def _print_Symbol(self, symbol: sp.Symbol, style: str = "plain") -> str:
        return latex_name(symbol.name)

    def _print_Rational(self, number: sp.Rational) -> str:
        return notation.decimal(number) or super()._print_Rational(number)

    def _print_Typed(self, number: sp.Expr) -> str:
        return fenced(self._print(number.shown))

    def _print_Root(self, root: sp.Expr) -> str:
        return rf"z_{{\approx {float(root):.6g}}}"

    def _print_Add(self, total: sp.Expr, order: Any = None) -> str:
        signed = (
            f"- {self.unsigned(t)}" if notation.is_negative(t) else f"+ {self._print(t)}" for t in notation.terms(total)
        )
        return " ".join(signed).removeprefix("+ ")

    def unsigned(self, term: sp.Expr) -> str:
        """A negative term without its sign."""
        coefficient, rest = term.as_coeff_Mul()
        return self.factor(rest) if coefficient == -1 and not rest.is_Pow else self._product(term)

    def factor(self, factor: sp.Expr) -> str:
        text = self._print(factor)
        if not factor.is_Add:
            return text
        return fenced(text, "[", "]") if factor.atoms(sp.Function) else fenced(text)

    def _row(self, factors: list[sp.Expr]) -> str:
        text = ""
        for place, factor in enumerate(factors, 1):
            part = self.factor(factor)
            if notation.is_operator(factor) and place < len(factors):
                part = fenced(part, "[", "]")
            is_spaced = not factor.is_Symbol or "mathrm" in part + text or factors[place - 2].is_Pow
            text += (r" \cdot " if part[0].isdigit() else r"\," if is_spaced else " ") * bool(text) + part
        return text

    def fraction(self, above: list[sp.Expr], below: list[sp.Expr]) -> str:
        if not below:
            return self._row(above)
        top, bottom = (self._print(row[0]) if len(row) == 1 else self._row(row) or "1" for row in (above, below))
        return rf"\frac{{{top}}}{{{bottom}}}"

    def _product(self, product: sp.Expr) -> str:
        above, below, after = notation.factors(product)
        if len(after) == 1 and below and not above and isinstance(after[0], sp.exp):
            above, after = after, []
        return r"\,".join(filter(None, [self.fraction(above, below), self._row(after)])) or "1"

    def _print_Mul(self, product: sp.Expr) -> str:
        return "-" * notation.is_negative(product) + self._product(product)

    def _print_Pow(self, power: sp.Expr) -> str:
        if power.exp.is_Rational and power.exp < 0:
            return self._product(power)
        if power.exp == sp.S.Half:
            return rf"\sqrt{{{self._print(power.base)}}}"
        exponent = (
            f"{power.exp.p}/{power.exp.q}" if power.exp.is_Rational and power.exp.q > 1 else self._print(power.exp)
        )
        base = self._print(power.base)
        if isinstance(power.base, sp.Function) and not isinstance(
            power.base, sp.exp | sp.Piecewise | sp.factorial | Total
        ):
            return self._print(power.base, exp=exponent)
        is_bare = (
            (power.base.is_Symbol and "'" not in base)
            or (power.base.is_Integer and power.base > 0)
            or power.base is sp.pi
        )
        return f"{base if is_bare else fenced(base)}^{{{exponent}}}"

    def _print_exp(self, node: sp.Expr, exp: str | None = None) -> str:
        inner = self._print(node.args[0])
        is_short = len(inner) < _SHORT_EXPONENT and r"\frac" not in inner
        return f"e^{{{inner}}}" if is_short else r"\exp" + fenced(inner)

    _print_ExpBase = _print_exp

    def _call(self, head: str, call: sp.Expr) -> str:
        return head + fenced(notation.arguments(call, self._print, r"\mid"))

    def _print_Function(self, node: sp.Expr, exp: str | None = None) -> str:
        name = node.func.__name__
        if isinstance(node, AppliedUndef):
            head = f"P_{{{self._print(node.args[0])}}}" if name == "Law" else latex_name(name)
        else:
            name = "arc" + name[1:] if name in ("asin", "acos", "atan") else name
            head = _FUNCTIONS.get(name, rf"\operatorname{{{name}}}")
        return _powered(self._call(head, node), exp)

    _print_Max = _print_Min = _print_Phi = _print_Normal = _print_DiracDelta = _print_Function

    def _print_log(self, node: sp.Expr, exp: str | None = None) -> str:
        argument = node.args[0]
        is_bare = argument.is_Atom or isinstance(argument, AppliedUndef | sp.Abs)
        text = rf"\ln {self._print(argument)}" if is_bare else r"\ln" + fenced(self._print(argument))
        return text if exp is None else _powered(fenced(text), exp)

    def _print_Exp1(self, node: sp.Expr, exp: str | None = None) -> str:
        return "e"

    def _print_Mean(self, node: sp.Expr, exp: str | None = None) -> str:
        return _powered(r"\mathrm{E}" + fenced(self._print(node.args[0]), "[", "]"), exp)

    def _print_KroneckerDelta(self, node: sp.Expr, exp: str | None = None) -> str:
        return r"\mathbf{1}" + fenced(
            " = ".join(self._print(side) for side in sorted(node.args, key=lambda side: str(side) != "y")), r"\{", r"\}"
        )

    def _print_Indicator(self, node: sp.Expr, exp: str | None = None) -> str:
        return r"\mathbf{1}" + fenced(" < ".join(map(self._print, notation.chain(node))), r"\{", r"\}")

    def _print_Derivative(self, node: sp.Derivative) -> str:
        ((variable, order),) = node.variable_count
        function = node.expr
        if isinstance(function, AppliedUndef) and len(function.args) == 1:
            return self._call(latex_name(function.name) + "'", function)
        sign = _powered(rf"\partial_{{{self._print(variable)}}}", None if order == 1 else str(order))
        return f"{sign} {self._print(function)}"

    def operator(self, node: sp.Expr) -> list[str]:
        """The signs, with their limits, that stand before an integrand or a summand."""
        if isinstance(node, Total):
            return [rf"\sum_{{{self._print(node.args[1])}}}"]
        signs = []
        for variable, low, high in reversed(node.limits):
            name, ends = self._print(variable), f"^{{{self._print(high)}}}"
            if isinstance(node, sp.Sum):
                signs.append(rf"\sum_{{{name}={self._print(low)}}}{ends}")
            else:
                ends = "" if low.is_infinite and high.is_infinite else f"_{{{self._print(low)}}}{ends}"
                signs.append(rf"\int{ends}\! \mathrm{{d}}{name}\,")
        return signs

    def _print_Integral(self, node: sp.Expr) -> str:
        return " ".join([*self.operator(node), self.factor(node.args[0])])

    _print_Sum = _print_Integral

    def _print_Total(self, node: sp.Expr, exp: str | None = None) -> str:
        return self._print_Integral(node)


def latex_of(formula: sp.Basic) -> str:
    return str(MathPrinter().doprint(formula))
