"""Writes a formula so that the parser reads the same formula back."""

import sympy as sp
from sympy.printing.str import StrPrinter


class _Printer(StrPrinter):
    def _print_Exp1(self, _: sp.Expr) -> str:
        return "exp(1)"

    def _print_Relational(self, relation: sp.Rel) -> str:
        return f"{self._print(relation.lhs)} {relation.rel_op} {self._print(relation.rhs)}"

    def _print_ITE(self, choice: sp.ITE) -> str:
        return str(self._print(choice.to_nnf()))


def as_text(formula: sp.Expr) -> str:
    return str(_Printer().doprint(formula))
