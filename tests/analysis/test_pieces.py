from itertools import pairwise

import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from symglm.algebra.core import SWITCHES
from symglm.algebra.functions import symbol, z
from symglm.algebra.order import rational_between
from symglm.analysis.pieces import pieces, split
from symglm.analysis.roots import RootFinder
from symglm.errors import InputError
from symglm.formula.signs import EndlessError
from symglm.inputs.reading import as_formula


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("tanh", "tanh(z)"),
        ("relu6", "0 | 0 | z | 6 | 6"),
        ("max(z**2, 2)", "z**2 | -sqrt(2) | 2 | sqrt(2) | z**2"),
        ("abs(abs(z) - 1)", "-z - 1 | -1 | z + 1 | 0 | 1 - z | 1 | z - 1"),
        ("relu(z) - relu(-z)", "z"),
        ("min(exp(z), 2)", "exp(z) | log(2) | 2"),
        ("clip(floor(z), -1, 1)", "-1 | 0 | 0 | 1 | 1"),
        ("floor(2*tanh(z))", "-2 | -atanh(1/2) | -1 | 0 | 0 | atanh(1/2) | 1"),
        ("Piecewise((log(z), z > 1), (0, True))", "0 | 1 | log(z)"),
        ("Heaviside(z**2)", "1"),
    ],
)
def test_formulas_alternate_with_exact_breakpoints(text, expected):
    found = [part for piece in pieces(as_formula(text)) for part in (piece.formula, piece.high)]
    assert found == [*map(as_formula, expected.split("|")), sp.oo]


def test_an_unclipped_quantiser_needs_a_window():
    with pytest.raises(EndlessError):
        pieces(sp.floor(z))
    assert [piece.formula for piece in pieces(sp.floor(z), z, sp.S(-1), sp.S(2))] == [-1, 0, 1]


def test_breakpoints_may_hold_parameters():
    a = symbol("a")
    found = split(as_formula("clip(z, -a, a)"), RootFinder(sample={a: sp.S.One}))
    assert [(piece.formula, piece.high) for piece in found] == [(-a, -a), (z, a), (a, sp.oo)]


def test_a_gap_between_cases_is_named():
    with pytest.raises(InputError, match="No case of Piecewise covers 0 < z < 1"):
        pieces(as_formula("Piecewise((0, z < 0), (z, z > 1))"))


TEMPLATES = [
    "max({}, {})",
    "min({}, {})",
    "abs({}) - ({})",
    "sign({}) + {}",
    "Piecewise(({}, z < 1/3), ({}, True))",
    "clip({}, -1, 2) + Heaviside({})",
    "leaky_relu({} + z) + {}",
]
FORMULAS = st.recursive(
    st.sampled_from(["z", "1 - 2*z", "z**2 - 2", "z/3 + 1", "-z**2 + z", "z + 1/2"]),
    lambda parts: st.builds(str.format, st.sampled_from(TEMPLATES), parts, parts),
    max_leaves=4,
)


@settings(max_examples=40)
@given(FORMULAS)
def test_pieces_cover_the_line_and_agree_with_the_formula(text):
    formula = as_formula(text)
    found = pieces(formula)
    assert (found[0].low, found[-1].high) == (-sp.oo, sp.oo)
    assert all(left.high == right.low for left, right in pairwise(found))
    for piece in found:
        assert not piece.formula.has(*SWITCHES)
        for fraction in (sp.Rational(1, 1009), sp.Rational(401, 1009), sp.Rational(1008, 1009)):
            point = {z: rational_between(piece.low, piece.high, fraction)}
            assert piece.formula.xreplace(point) == formula.xreplace(point)


def test_a_constant_that_nearly_cancels_is_taken_out_of_a_comparison():
    (piece,) = pieces(sp.Piecewise((1, sp.tanh(300) * sp.exp(z) < sp.exp(z)), (0, True)))
    assert piece.formula == 1
