"""Formulas that hide a zero, a jump or a sign from SymPy. Each gets the true value or no value."""

import pytest

import symglm as sg

UNIFORM = {"A": "uniform(low=-1, high=1)"}


@pytest.mark.parametrize(
    ("formula", "random", "mean"),
    [
        ("floor(tanh(200)) + z", None, 0),
        ("ceiling(1/Phi(40)) + z", None, 2),
        ("floor(erf(A))*z^2", {"A": "discrete({20: 1})"}, 0),
        ("floor(tanh(200*sign(z)))", None, "-1/2"),
        ("max(1e20*acosh(1 + 1e-40), 1) > 1.4 + 0*z", None, 1),
        ("sign(1 - (2 + z^2)/(2 + z^2 + A))", UNIFORM, 0),
        ("exp(z)/(2 + exp(z)) > (exp(z) + A)/(2 + exp(z))", UNIFORM, "1/2"),
        ("(-1)^floor(z)", None, 0),
    ],
)
def test_a_mean(formula, random, mean):
    try:
        channel = sg.Channel(formula, random)
    except sg.InputError as error:
        assert "cancels too finely" in str(error) and "acosh" in formula
    else:
        assert sg.expect(channel, digits=4).contains(mean)


def test_a_constant_whose_sign_sympy_gets_wrong():
    with pytest.raises(sg.InputError, match="cancels too finely"):
        sg.expect("sqrt((acos(1 - 1e-40) - 1e-30)^2) + z")


def test_the_tail_of_a_whole_power_of_a_negative_number():
    # The reference is mpmath's integral over each unit interval.
    assert sg.expect("(500*cos(z) - 499.5)^floor(abs(z))", digits=3).mid == pytest.approx(-114932875.19, abs=0.01)
    hidden = "Piecewise(((500*cos(z) - 499.5)^(floor(abs(z))*Heaviside(z)), z > 0), (0, True))"
    assert sg.expect(hidden, digits=3).mid == pytest.approx(-57466437.6, abs=0.1)


@pytest.mark.parametrize(
    "formula",
    ["(log(6) - log(2) - log(3))*z", "log(6)*z - log(2)*z - log(3)*z + 1", "mixture((log(6/2) - log(3), z), (1, 0))"],
)
def test_a_zero_in_disguise_gives_no_infinity(formula):
    result = sg.psi_output(formula, q=1, rho=1)
    assert result.psi.contains(0) and result.dpsi_dq.contains(0)


def test_a_pole_at_an_irrational_point_is_a_jump_only_if_the_limits_differ():
    jumping = sg.psi_output("tanh(1/(z^2 - 2*z - 1)) + abs(z^2 - 2*z - 1)", q=1, rho=1, noise=1, digits=2)
    assert jumping.dpsi_dq.contains(float("inf"))
    # The reference is mpmath's integral of half the squared slope.
    continuous = sg.psi_output("atan(1/abs(z^2 - 2*z - 1))", q=1, rho=1, noise=1, digits=4)
    assert continuous.dpsi_dq.mid == pytest.approx(0.803284469511119, abs=1e-4)


def test_a_hidden_zero_is_not_certified_away():
    with pytest.raises(sg.NoProofError):
        sg.psi_output("mixture((cos(z)^2 + sin(z)^2 - 1, z), (2 - cos(z)^2 - sin(z)^2, 0))", q=1, rho=1, digits=2)
