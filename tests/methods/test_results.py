"""What holds for the results of every method: their range, their refusals, and arrays of them."""

import math

import numpy as np
import pytest
from flint import arb

import symglm as sg
from symglm.methods import mpmath as mpmath_method
from symglm.methods.plausibility import within
from symglm.proof.protocol import Observation
from symglm.proof.value import estimated

METHODS = ["certified", "mpmath", "float"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("law, rho", [("rademacher", 1), ("bernoulli(p=0.3)", 0.3), ("rademacher(p=0.9)", 1)])
def test_the_overlap_of_a_prior_is_taken_as_q(law, rho, method):
    result = sg.psi_prior(law, 1000, method=method, digits=8)
    assert result.mmse.mid >= 0 and float(result.rho_out) == rho
    assert float(sg.psi_hidden("z", 2 * float(result.dpsi_dr), 1, rho).mmse) < 1e-7


@pytest.mark.parametrize("method", METHODS)
def test_nothing_is_negative_that_cannot_be(method):
    for result in (sg.psi_prior("rademacher", "1e-20", method=method), sg.psi_hidden("abs", 0, 0, 1, method=method)):
        assert min(value.mid for value in result._values().values()) >= 0


def test_the_overlaps_of_a_float_solve_stay_below_rho():
    solution = sg.solve(sg.Model("rademacher", [sg.Layer("z", 3)], noise="1e-3"), method="float")
    assert float(solution.rho[0]) == 1 and all(0 <= float(point.q[0]) <= 1 for point in solution.fixed_points)


@pytest.mark.parametrize("mid", [-1e-17, 1 + 2e-16, 0.5])
def test_moving_a_midpoint_loses_no_point(mid):
    value = estimated(arb(mid, 1e-15), 15)
    assert 0 <= (moved := within(value, 0, 1)).mid <= 1 and moved.contains(value)


@pytest.mark.parametrize("information", [arb.pos_inf(), arb.nan(), arb(1.23, 2.1)], ids=str)
def test_an_empty_or_false_estimate_is_refused(information, monkeypatch):
    monkeypatch.setattr(mpmath_method, "observe", lambda *_: Observation(information, arb(0.25), arb(0)))
    with pytest.raises(sg.AccuracyError) as refusal:
        sg.psi_prior("rademacher", 1, method="mpmath")
    assert "method" not in str(refusal.value)


def test_an_estimate_that_misses_its_closed_form_is_refused(monkeypatch):
    monkeypatch.setattr(mpmath_method, "second_moment", lambda *_, **__: arb(2))
    with pytest.raises(sg.AccuracyError, match="closed form"):
        sg.psi_prior("rademacher", 1, method="mpmath", digits=4)


@pytest.mark.parametrize("method", METHODS)
def test_no_method_is_its_own_advice(method):
    with pytest.raises(sg.AccuracyError) as refusal:
        sg.expect("floor(1e6*z)*sin(z)", method=method)
    assert f"--method {method}" not in str(refusal.value)


def test_solve_recommends_no_method_since_all_search_in_floats():
    with pytest.raises(sg.AccuracyError) as refusal:
        sg.solve(sg.Model("normal()", [sg.Layer("z*1e160", 1)], noise=1))
    assert "mpmath" not in str(refusal.value)


@pytest.mark.parametrize("method", METHODS)
def test_the_callers_error_state_is_neither_used_nor_changed(method):
    model = sg.Model("normal()", [sg.Layer("sign(z)", 0.71)])
    with np.errstate(all="raise"):
        assert sg.psi_output("sign(z - 0.31)", 0.97, 1, method=method, digits=4).psi.mid < 0
        assert sg.expect("exp(-(z - 0.31)^2*900)", method=method, digits=4).mid > 0
        assert sg.solve(model, method=method, digits=3).mmse.mid > 0
        assert set(np.geterr().values()) == {"raise"}


def test_arrays_broadcast():
    result = sg.psi_hidden("z", np.array([[0.25], [0.5]]), [1, "2", 4], 1, method="float")
    expected = np.log1p(np.outer([0.75, 0.5], [1, 2, 4])) / 2
    assert result.mmse.shape == (2, 3) and np.allclose(result.mutual_information, expected, 1e-12, 0)
    assert np.all(abs(result.mutual_information - expected) <= result.mutual_information.radius)
    assert result.psi[1, 2] == sg.psi_hidden("z", 0.5, 4, 1, method="float").psi
    assert result.to_json()["psi"][1][2] == result.psi[1][2].to_json() and "estimated" in repr(result)
    assert sg.psi_prior("normal()", r=np.arange(3), method="float").mmse.mid == pytest.approx([1, 1 / 2, 1 / 3])
    assert sg.psi_output("sign(z)", 0.5, 1, [0, 1], method="float").mmse is None


@pytest.mark.parametrize(
    "q, r, method, message",
    [
        ([0, 0.5], 1, "certified", 'needs method="float"'),
        ([0, 0.5], [1, 2, 3], "float", "do not broadcast"),
        ([0, 2], 1, "float", "At q = 2: q must not exceed rho"),
        ([], 1, "float", "from 1 to"),
    ],
)
def test_bad_arrays(q, r, method, message):
    with pytest.raises(sg.InputError, match=message):
        sg.psi_hidden("z", q, r, 1, method=method)


@pytest.mark.parametrize("method", ["float", "mpmath"])
def test_a_far_pole_of_the_fisher_information_is_not_taken_for_zero(method):
    channel = sg.Channel("A*sqrt(relu(z - 40))", {"A": "uniform(1, 2)"})
    with pytest.raises(sg.AccuracyError, match="infinitely steep"):
        sg.psi_output(channel, 1, 1, 1, method=method, digits=3)


def test_a_narrow_feature_in_a_variable_is_valid_input():
    channel = sg.Channel("exp(-(A - 3)^2*1e10)", {"A": "normal()"})
    mean = math.exp(-9e10 / (1 + 2e10)) / math.sqrt(1 + 2e10)
    assert float(sg.expect(channel, digits=6)) == pytest.approx(mean, rel=1e-6, abs=0)


@pytest.mark.parametrize("method", ["certified", "float"])
def test_the_midpoints_of_a_solve_stay_in_range(method):
    solution = sg.solve(sg.Model("rademacher", [sg.Layer("z^2", "1/10")], noise=1), method=method, digits=3)
    for point in solution.fixed_points:
        assert all(0 <= part.mid <= solution.rho[0].mid for part in (*point.q, *point.layer_mmse))


def test_rounding_beside_a_corner_is_not_taken_for_a_pole():
    with pytest.raises(sg.AccuracyError, match="seems infinite"):
        sg.psi_output("asin(cos(z))", 1, 1, "1/2", method="float")
