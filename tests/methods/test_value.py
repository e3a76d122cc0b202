import math
import operator
import pickle
from decimal import Decimal
from fractions import Fraction

import mpmath
import numpy as np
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


def _value(mid, radius=0.0, grade="certified"):
    return sg.Value(mpmath.mpf(mid), mpmath.mpf(radius), grade)


@given(
    st.sampled_from([operator.add, operator.sub, operator.mul, operator.truediv, lambda a, b: a**3 - abs(b) ** -2]),
    st.floats(-9, 9),
    st.floats(1, 9),
    st.tuples(*[st.fractions(-1, 1)] * 2),
)
def test_arithmetic_encloses_every_possible_result(function, first, second, places):
    result = function(_value(first, 2**-5), _value(-second, 2**-20))
    true = function(Fraction(first) + places[0] / 2**5, Fraction(-second) + places[1] / 2**20)
    assert result.grade == "certified" and result.contains(true) and result.radius < 20


def test_arithmetic_keeps_the_digits():
    mean = sg.expect("abs(z)", digits=40)
    results = {
        "1 - sqrt(2/pi)": 1 - mean,
        "2/pi + 1/3": mean**2 + Fraction(1, 3),
        "(2/pi)^(1/4)": np.sqrt(mean),
        "3*log(2/pi)/2": np.int64(3) * np.log([mean])[0],
        "2^sqrt(2/pi)/10": 2**mean * Decimal("0.1"),
        "-sqrt(2/pi)": -sum([mean, mean]) / 2.0,
    }
    for exact, result in results.items():
        assert result.contains(exact) and result.radius < 1e-38 and result.grade == "certified"


def test_a_float_operand_may_be_read_either_way():
    assert (_value(1) * 0.1).contains("1/10") and (_value(1) * 0.1).contains(Fraction(0.1))


def test_an_estimate_taints_the_result():
    proved, guessed = _value(1), _value(1, grade="estimated")
    assert (proved + guessed).grade == (guessed * proved).grade == "estimated"


def test_the_root_of_what_may_be_negative_is_not_certified():
    root = np.sqrt(_value(0, 2**-100))
    assert root.grade == "estimated" and root.contains(0) and root.contains(Fraction(1, 2**50)) and root.radius < 1e-15


@pytest.mark.parametrize(
    "undefined",
    [
        lambda: 1 / _value(0, 1e-9),
        lambda: np.sqrt(_value(-1)),
        lambda: np.log(_value(0, 1)),
        lambda: _value("inf") - _value("inf"),
        lambda: _value("inf") * _value(1, 2),
        lambda: _value(0, "inf") + 1,
        lambda: np.exp(_value(1e30)),
    ],
)
def test_arithmetic_refuses_what_it_cannot_enclose(undefined):
    with pytest.raises(sg.AccuracyError, match="no known real value"):
        undefined()


def test_an_order_is_given_only_if_the_enclosures_decide_it():
    near, exact = _value(1, 0.25), _value(1.25)
    assert near < 2 and np.float64(0.5) < near and near <= exact and not near > exact and near < _value("inf")
    assert max(near, _value(3), near) == _value(3) and near <= near and exact >= Fraction(5, 4)
    for undecided in (lambda: near < exact, lambda: near > 0.9, lambda: near <= _value(1, 0.25)):
        with pytest.raises(sg.AccuracyError, match="overlap"):
            undecided()


def test_elsewhere_a_value_is_its_midpoint():
    value = _value(0.75, 1e-9)
    assert (round(value), round(value, 1), int(value), np.tanh(value)) == (1, 0.8, 0, np.tanh(0.75))
    assert (value * np.arange(3)).tolist() == (np.arange(3) * value).tolist() == [0, 0.75, 1.5]
    assert np.isfinite(value) and (1 - _value("inf")).contains(-math.inf)
    with pytest.raises(TypeError):
        value + "1"


def test_a_fraction_to_the_power_of_a_value_holds_the_truth():
    power = Fraction(1, 3) ** sg.expect("z^2", digits=30)
    assert power.contains("1/3") and power.radius < 1e-15


def test_constants_of_mpmath_mean_their_irrational_values():
    found = sg.expect("a*z^2", parameters={"a": mpmath.pi}, digits=30)
    assert found.contains("pi") and found.contains(mpmath.pi) and found.radius < 1e-29
    with pytest.raises(TypeError):
        found * mpmath.pi
    with pytest.raises(sg.InputError, match="Euler"):
        sg.expect("a*z^2", parameters={"a": mpmath.euler})


def test_an_order_that_depends_on_how_a_float_is_read_is_refused():
    one = sg.expect("z^2", digits=30)
    with pytest.raises(sg.AccuracyError):
        operator.lt(one / 10 + Fraction(1, 10**18), 0.1)
    assert (one * np.float16(0.1)).contains(Fraction(*np.float16(0.1).as_integer_ratio()))
