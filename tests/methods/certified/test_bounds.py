"""Containment on random cases, and what happens when a bound is taken out."""

from fractions import Fraction

import numpy as np
import pytest
import sympy as sp
from flint import arb
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

import symglm as sg
from symglm.formula.precision import working_precision
from symglm.methods import certified
from symglm.methods.protocol import Point
from symglm.proof.channels import plane
from symglm.proof.integrals import gauss, trimming
from symglm.proof.integrals import means as integrals
from symglm.proof.plane import lattice
from symglm.proof.plane.scene import Axis
from symglm.proof.protocol import Tolerances
from symglm.proof.value import _exactly
from tests.methods import random_cases as cases

activations = st.builds(
    lambda shape, a, b: shape.replace("U", f"({a}/4*z + {b}/4)"),
    st.sampled_from(["tanh(U)", "relu(U)", "gelu(U)", "abs(U)", "elu(U)", "sin(U)", "sign(U)", "clip(U, -1, 1/3)"]),
    st.integers(1, 6),
    st.integers(-4, 4),
)
overlaps, ratios = st.integers(1, 7).map(lambda k: Fraction(k, 10)), st.sampled_from([Fraction(1, 5), 1, 3])


@pytest.mark.parametrize("seed", range(10))
def test_a_slice_of_the_random_run(seed):
    assert cases.outcome(cases.draw(seed)) == ("agreed", "")


@settings(max_examples=6)
@given(activations, overlaps, ratios, st.integers(1, 4))
def test_a_coarse_enclosure_contains_the_fine_value(activation, q, r, digits):
    coarse, fine = (sg.psi_hidden(activation, q, r, 1, digits=count) for count in (digits, 10))
    assert cases.excluded(coarse, fine) == []
    for name, value in coarse._values().items():
        assert value.contains(getattr(fine, name).mid) or value.radius < 2 * getattr(fine, name).radius
        assert value.radius <= 10.0**-digits * max(abs(value.mid), 10.0**-digits)


@settings(max_examples=3)
@given(activations, overlaps, ratios)
def test_each_difference_quotient_lies_between_the_slopes(activation, q, r):
    # Ψ is convex in q and in r, so this holds exactly; the two slopes differ by about the step.
    step, here = Fraction(1, 10**3), sg.psi_hidden(activation, q, r, 1, digits=9)
    for name, moved in (("dpsi_dq", (q + step, r)), ("dpsi_dr", (q, r + step))):
        there = sg.psi_hidden(activation, *moved, 1, digits=9)
        quotient = (_exactly(there.psi.mid) - _exactly(here.psi.mid)) / step
        slack = float(here.psi.radius + there.psi.radius) / step + 1e-8
        low, high = float(getattr(here, name)), float(getattr(there, name))
        assert low - slack <= quotient <= high + slack and high - low < 3e-2


def information(source, point, tolerance):
    with working_precision(128):
        return certified.observe(source, Point(*map(sp.S, point)), Tolerances(arb(tolerance), None, None)).information


def misses(source, point, true):
    ball = information(source, point, 1e-4)
    assert ball.is_finite()
    return not ball.overlaps(true)


RELU = sg.Channel("relu"), ("1/2", "1/2", "1/2"), arb("0.1519814410274118689647782862 +/- 1e-27")
STEEP = sg.Channel("softplus(z) - softplus(-z)"), (1, "1/10^6", "1/10^6"), arb(2).log() / 2


@pytest.mark.parametrize("case", [RELU, STEEP], ids=["patch", "strip"])
def test_without_the_quadrature_bound_the_enclosure_is_wrong(monkeypatch, case):
    assert not misses(*case)
    true_ellipse = gauss.ellipse
    monkeypatch.setattr(gauss, "ellipse", lambda *sizes: (true_ellipse(*sizes)[0] - 14, true_ellipse(*sizes)[1]))
    assert misses(*case)


@pytest.mark.parametrize("case", [RELU, STEEP], ids=["patch", "strip"])
def test_a_short_reach_is_covered_by_the_tail_bound_alone(monkeypatch, case):
    monkeypatch.setattr(plane, "affordable_probability", lambda *_: arb(0.02))
    assert not misses(*case)
    monkeypatch.setattr(plane, "entropy_tail", lambda *_: arb(0))
    assert misses(*case)


def test_without_the_tail_bound_a_mean_is_wrong(monkeypatch):
    def mean():
        with working_precision(128):
            return integrals.mean(sp.exp(sg.z), integrals.CentredNormal(arb(1)), (), arb(1e-12))

    assert mean().overlaps(arb(0.5).exp()) and mean().rad() < 1e-12
    monkeypatch.setattr(trimming, "tail_bound", lambda *_: arb(0))
    assert not mean().overlaps(arb(0.5).exp())


@pytest.mark.parametrize("place", [-0.01, 0.3, 2.9])
def test_the_bound_on_a_lattice_is_above_its_error_and_not_far_above(place):
    with working_precision(128, 100):
        spreading = lattice._Spreading.along(Axis.BLURRED, 3.0, 14.0)
        start = spreading.start(arb(place))
        weights = (spreading.common() * spreading.row(spreading.geometric(arb(place), start))).astype(float)
        bound = float(spreading.error())
    points, y = (start + np.arange(spreading.length)) * spreading.step, np.linspace(-8, 11, 4000)
    spread = norm.pdf((y[:, None] - points) * lattice.STRETCH) @ weights
    error = np.abs(spread - norm.pdf(y - place)).mean() * 19
    assert bound / 1e4 < error < bound


def test_balls_as_inputs_give_an_enclosure_for_their_points():
    with working_precision(128):
        half = arb(0.5, 1e-25)
        seen = certified.observe(RELU[0], Point(half, half, half), Tolerances(arb(1e-8), None, None))
    assert seen.information.overlaps(RELU[2]) and seen.information.rad() < 1e-8
