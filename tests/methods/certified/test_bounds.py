"""Containment on random cases."""

from fractions import Fraction

import pytest
from flint import arb
from hypothesis import given, settings
from hypothesis import strategies as st

import symglm as sg
from symglm.formula.precision import working_precision
from symglm.methods import certified
from symglm.methods.protocol import Point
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
    assert cases.outcome(cases.draw(seed)) == ("right", "")


@settings(max_examples=6)
@given(activations, overlaps, ratios, st.integers(1, 4))
def test_a_coarse_enclosure_contains_the_fine_value(activation, q, r, digits):
    coarse, fine = (sg.psi_hidden(activation, q, r, 1, digits=count) for count in (digits, 10))
    assert cases.excluded(cases.enclosures(coarse), cases.enclosures(fine)) == []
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


def test_balls_as_inputs_give_an_enclosure_for_their_points():
    with working_precision(128):
        half = arb(0.5, 1e-25)
        seen = certified.observe(sg.Channel("relu"), Point(half, half, half), Tolerances(arb(1e-8), None, None))
    assert seen.information.overlaps(arb("0.1519814410274118689647782862 +/- 1e-27")) and seen.information.rad() < 1e-8
