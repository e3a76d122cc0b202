import math

import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from symglm.algebra.functions import symbol, z
from symglm.algebra.order import compare, rational_between, sign
from symglm.analysis.roots import RootFinder
from symglm.errors import NoProofError
from symglm.formula.signs import EndlessError
from symglm.inputs.reading import as_formula


def roots(text, low=-sp.oo, high=sp.oo):
    return sorted(set(RootFinder().roots(as_formula(text), sp.S(low), sp.S(high))), key=float)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("3*z - 1", ["1/3"]),
        ("z**2 - 2", ["-sqrt(2)", "sqrt(2)"]),
        ("z**2 + 1", []),
        ("(z - 1)**2*exp(z)", ["1"]),
        ("exp(2*z) - 3", ["log(3)/2"]),
        ("tanh(z) - 1/2", ["atanh(1/2)"]),
        ("tanh(z) - 1", []),
        ("(z - 1)/(z + 2)", ["-2", "1"]),
        ("tanh(z) - z", ["0"]),
        ("exp(z) - 1 - z", ["0"]),
    ],
)
def test_roots_with_a_closed_form_are_exact(text, expected):
    assert roots(text) == [as_formula(root) for root in expected]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("z - cos(z)", [0.7390851332151607]),
        ("z**5 - z - 1", [1.1673039782614187]),
        ("Phi(z) - 3/4", [0.6744897501960817]),
        ("2*tanh(z) - z", [-1.9150080481545375, 0, 1.9150080481545375]),
    ],
)
def test_other_roots_are_isolated(text, expected):
    assert [float(root) for root in roots(text)] == pytest.approx(expected, rel=1e-14)


def test_periodic_roots_need_a_window():
    with pytest.raises(EndlessError):
        roots("sin(z)")
    assert roots("cos(z)", -2, 5) == [-sp.pi / 2, sp.pi / 2, 3 * sp.pi / 2]


def test_symbolic_roots_record_where_they_hold():
    a = symbol("a")
    finder = RootFinder(sample={a: sp.Integer(2)})
    assert set(finder.roots(z**2 - a, -sp.oo, sp.oo)) == {-sp.sqrt(a), sp.sqrt(a)}
    assert finder.conditions == {4 * a: 1}


@settings(max_examples=25)
@given(st.sets(st.fractions(-5, 5, max_denominator=9), min_size=1, max_size=6))
def test_an_expanded_polynomial_gives_back_its_roots(chosen):
    polynomial = sp.expand((z**2 + 1) * math.prod(z - sp.Rational(root) for root in chosen))
    assert roots(polynomial) == sorted(chosen)


@settings(max_examples=6)
@given(st.integers(1, 6), st.integers(-8, 8), st.sampled_from(["sin", "tanh", "erf", "atan"]))
def test_no_change_of_sign_is_missed(scale, shift, name):
    found = [float(root) for root in roots(f"{scale}*{name}(z) - z + {shift}/7")]

    def function(t):
        return scale * getattr(math, name)(t) - t + shift / 7

    assert all(abs(function(root)) < 1e-9 for root in found)
    for left in (step / 20 + 0.013 for step in range(-300, 300)):
        if function(left) * function(left + 0.05) < 0:
            assert any(left < root < left + 0.05 for root in found)


def test_signs_are_exact():
    assert sign(as_formula("sin(1)**2 + cos(1)**2 - 1")) == 0
    assert sign(as_formula("sin(1)**2 + cos(1)**2 - 1 - 1e-300")) == -1
    assert compare(as_formula("exp(pi*sqrt(163))"), sp.Integer(262537412640768744)) == -1


def test_an_undecided_sign_is_not_guessed():
    (root,) = roots("z - cos(z)")
    assert (sign(root - sp.cos(root)), sign(root - sp.cos(root) + sp.exp(-1000))) == (0, 1)
    with pytest.raises(NoProofError, match="Cannot decide"):
        sign(root - sp.cos(root) + sp.exp(-(10**5)))


def test_a_rational_fits_between_close_numbers():
    low, high = sp.sqrt(2), sp.sqrt(2) + sp.Rational(1, 10**60)
    point = rational_between(low, high)
    assert point**2 > 2 > (point - sp.Rational(1, 10**60)) ** 2
