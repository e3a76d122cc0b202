"""Each evaluator against mpmath, on random formulas."""

from itertools import pairwise

import mpmath
import pytest
import sympy as sp
from flint import acb, arb, arb_series
from hypothesis import given, settings
from hypothesis import strategies as st

from symglm.algebra.functions import Phi, z
from symglm.algebra.taping import taped
from symglm.errors import NoProofError
from symglm.formula.arrays import ARRAYS, balls
from symglm.formula.boxes import BOXES
from symglm.formula.growth import growth
from symglm.formula.intervals import INTERVALS, Interval
from symglm.formula.points import POINTS, compiled
from symglm.formula.precision import working_precision
from symglm.formula.series import SERIES
from symglm.inputs.reading import as_formula

STEPS = [
    *(f"{name}(U)" for name in ("tanh", "sin", "atan", "asinh", "Phi", "erf", "sigmoid", "softplus", "silu")),
    *("exp(-(U)^2)", "1/(2 + (U)^2)", "sqrt(1 + (U)^2)", "log(3 + cos(U))", "z*(U) - 1", "3*(U) + z^2"),
]
formulas = st.lists(st.sampled_from(STEPS), min_size=1, max_size=2).map(
    lambda steps: as_formula(steps[0].replace("U", steps[-1].replace("U", "z") if len(steps) > 1 else "z"))
)
eighths = st.integers(-40, 40).map(lambda count: count / 8)
sizes = st.sampled_from([2.0**-10, 0.125, 0.5, 1.0, 2.5])
fractions = st.sampled_from([-1, -0.375, 0, 0.75, 1])


@pytest.fixture(autouse=True)
def precision():
    with working_precision(64), mpmath.workdps(60):
        yield


def by_mpmath(formula):
    return sp.lambdify(z, formula.replace(Phi, lambda u: sp.erfc(-u / sp.sqrt(2)) / 2), "mpmath")


def on_tape(formula, algebra):
    return compiled(taped(formula), ("z",), algebra)


def as_ball(number):
    """So narrow that overlapping it is as good as containing the number."""
    with working_precision(250):
        return arb(mpmath.nstr(number, 55), "1e-45") * arb(1, "1e-45")


@settings(max_examples=120)
@given(formulas, eighths, sizes, fractions)
def test_points_arrays_and_intervals_enclose_the_value(formula, centre, half, fraction):
    place = centre + half * fraction
    true = as_ball(by_mpmath(formula)(mpmath.mpf(place)))
    point = on_tape(formula, POINTS)(arb(place))
    assert point.overlaps(true) and point.rad() < 1e-12 * (1 + abs(point))
    assert on_tape(formula, ARRAYS)(balls([arb(7), arb(place)]))[1].overlaps(true)
    values = on_tape(formula, INTERVALS)(Interval(arb(centre - half), arb(centre + half)))
    assert values.is_bounded and not (true < values.low or true > values.high)


@settings(max_examples=200)
@given(formulas, eighths, sizes, sizes, fractions, fractions)
def test_a_finite_box_encloses_the_analytic_continuation(formula, centre, half, height, across, up):
    box = acb(on_tape(formula, BOXES)(acb(arb(centre, half), arb(0, height))))
    narrow = acb(on_tape(formula, BOXES)(acb(arb(centre, 1e-9), arb(0, 1e-9))))
    assert narrow.is_finite()
    if box.is_finite():
        true = mpmath.mpc(by_mpmath(formula)(mpmath.mpc(centre + half * across, height * up)))
        assert box.real.overlaps(as_ball(true.real)) and box.imag.overlaps(as_ball(true.imag))


@given(eighths, sizes, st.sampled_from([0.01, 0.5, 1.25]), fractions)
@settings(max_examples=30)
def test_the_logarithm_of_phi_follows_its_branch(centre, half, height, across):
    box = on_tape(as_formula("log(Phi(z))"), BOXES)(acb(arb(centre, half), arb(0, height)))
    with mpmath.workdps(15):
        path = [
            mpmath.erfc(-mpmath.mpc(centre + half * across, b) / 2**0.5) / 2 for b in mpmath.linspace(0, height, 20)
        ]
        true = complex(mpmath.log(path[0]) + sum(mpmath.log(b / a) for a, b in pairwise(path)))
    assert box.is_finite() and box.overlaps(acb(arb(true.real, 1e-12), arb(true.imag, 1e-12)))


@pytest.mark.parametrize(
    ("formula", "singularity"),
    [("tanh(z)", 1.5708j), ("atan(z)", 1j), ("softplus(z)", 3.1416j), ("sqrt(z)", 0), ("sin(1/z)", 0), ("log(z)", -1)],
)
def test_a_box_over_a_singularity_or_a_cut_is_not_finite(formula, singularity):
    for half in (0.01, 1):
        box = acb(arb(singularity.real, half), arb(singularity.imag, half))
        assert not on_tape(as_formula(formula), BOXES)(box).is_finite()


@settings(max_examples=25)
@given(formulas, eighths)
def test_series_hold_the_taylor_coefficients(formula, centre):
    series = on_tape(formula, SERIES)(arb_series([centre, 1], prec=4))
    for power, true in enumerate(mpmath.taylor(by_mpmath(formula), mpmath.mpf(centre), 3)):
        assert abs(series[power] - as_ball(true)) < 1e-9 * (1 + abs(series[power]))


@pytest.mark.parametrize(
    "formula",
    [
        "z^7*exp(-z^2/2)",
        "exp(3*z - z^2/2)*softplus(z)",
        "log(z)/z^3",
        "Phi(-z)*log(Phi(-z))",
        "sigmoid(-z)*z^2",
        "sin(1/z)/z",
        "(1 - cos(1/z))",
        "log(1 + 1/z^2)",
        "exp(-z*sqrt(z))",
    ],
)
def test_a_tail_bound_is_above_the_tail_and_not_far_above(formula):
    function = by_mpmath(as_formula(formula))
    with mpmath.workdps(25):
        tail = mpmath.quad(lambda t: abs(function(t)), [6, 7, 9, 15, 40, 1e3, 1e6])
    assert float(tail) <= growth(taped(as_formula(formula)), "z", arb(6)).tail_integral() < 1e6 * float(tail)


@pytest.mark.parametrize("formula", ["1/z", "exp(z^2/2 - z)", "sin(1/z)", "exp(1/z) - 1"])
def test_a_divergent_tail_has_no_bound(formula):
    found = growth(taped(as_formula(formula)), "z", arb(6))
    assert found.diverges and not found.tail_integral().is_finite()


def test_a_function_without_a_ball_version_is_refused():
    with pytest.raises(NoProofError, match="besselj"):
        on_tape(sp.besselj(0, z), POINTS)
