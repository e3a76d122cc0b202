import pickle
from fractions import Fraction

import pytest
from flint import arb
from hypothesis import given
from hypothesis import strategies as st

import symglm as sg
from symglm.errors import OutOfTimeError
from symglm.formula.precision import to_fraction, working_precision
from symglm.methods.refinement import refine
from symglm.proof.value import estimated
from symglm.runtime import time_budget


@given(st.fractions(-1000, 1000), st.integers(-60, 60), st.integers(-120, 5), st.integers(1, 40))
def test_the_printed_ball_contains_the_computed_one(number, scale, width, digits):
    with working_precision(200):
        ball = (arb(number.numerator) / number.denominator + arb(0, 2.0**width)) * arb(10) ** scale
        printed = estimated(ball, digits).to_json()
        distance = abs(Fraction(printed["value"]) - to_fraction(ball))
        assert distance + to_fraction(ball.rad()) <= Fraction(printed["radius"])


def test_a_ball_that_is_not_finite_claims_nothing():
    value = estimated(arb.nan(), 5)
    assert value.to_json()["radius"] == "inf" and not value._is_accurate


def test_contains_tells_inside_from_outside():
    value = sg.expect("abs(z)", digits=10)
    assert value.contains("sqrt(2/pi)") and not value.contains("sqrt(2/pi) + 1e-9")


def test_a_result_pickles():
    result = sg.psi_prior("rademacher", r=1)
    assert pickle.loads(pickle.dumps(result)) == result


def test_when_time_runs_out_the_best_enclosure_so_far_is_kept():
    def compute(tolerances):
        if tolerances["x"] < 1e-12:
            raise OutOfTimeError("The time budget ran out.")
        return {"x": estimated(arb(1, tolerances["x"]), 30)}

    with time_budget(1e6), pytest.raises(OutOfTimeError) as raised:
        refine(compute, lambda values: values["x"], {"x": None}, 30)
    assert raised.value.result.contains(1) and raised.value.result.radius < 1e-8
