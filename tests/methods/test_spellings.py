"""Sums that cancel in a tail, by every method."""

import mpmath
import pytest

import symglm as sg

METHODS = ("certified", "float", "mpmath")


def mean_of(function):
    with mpmath.workdps(20):
        return mpmath.quad(lambda t: mpmath.npdf(t) * function(t), mpmath.linspace(-10, 10, 11), maxdegree=7)


def log_cdf(t):
    return mpmath.log(mpmath.ncdf(t))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("formula", "function"),
    [
        ("log(1 - (1 + erf((3 + 10*z)/sqrt(2)))/2)", lambda t: log_cdf(-3 - 10 * t)),
        ("log(2 - erfc(5*z))", lambda t: mpmath.log(mpmath.erfc(-5 * t))),
        ("log(pi - pi*Phi(9*z))", lambda t: mpmath.log(mpmath.pi) + log_cdf(-9 * t)),
        ("log(z^2 + 1 - (z^2 + 1)*Phi(9*z))", lambda t: mpmath.log(t * t + 1) + log_cdf(-9 * t)),
        ("log(1 - tanh(20*z)^2)", lambda t: 2 * mpmath.log(mpmath.sech(20 * t))),
        ("log(1 - exp(9*z)/(1 + exp(9*z)))", lambda t: -mpmath.log1p(mpmath.exp(9 * t))),
        (
            "log(Phi(z + 1) - Phi(z))",
            lambda t: mpmath.log(mpmath.ncdf(0.5 - abs(t + 0.5)) - mpmath.ncdf(-0.5 - abs(t + 0.5))),
        ),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_a_mean_does_not_depend_on_its_spelling(formula, function, method):
    found = sg.expect(formula, method=method, digits=6)
    assert abs(found.mid - mean_of(function)) <= found.radius + 1e-10 < 1e-4


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("condition", ["coth(z) > 0", "abs(z)/z > 0", "sigmoid(1/z) > 1/2"])
def test_a_condition_with_no_value_at_zero(condition, method):
    found = sg.psi_output(f"Piecewise((1, {condition}), (2, True))", 0, 1, 0, method=method, digits=6)
    assert found.psi.contains("-log(2)")


@pytest.mark.parametrize("method", ["float", "mpmath"])
@pytest.mark.parametrize(
    ("formula", "step"),
    [
        ("sqrt((z - pi/4)^2)/(z - pi/4)", "z > pi/4"),
        ("(z > 0)*(sin(z)^2 + cos(z)^2)", "z > 0"),
        ("atan(z) + atan(1/z)", "z > 0"),
    ],
)
def test_a_noiseless_step_in_disguise(formula, step, method):
    found, plain = (sg.psi_output(text, 0, 1, 0, method=method, digits=6).psi for text in (formula, step))
    assert abs(found.mid - plain.mid) <= found.radius + plain.radius < 1e-5


@pytest.mark.parametrize("method", METHODS)
def test_a_maximum_with_no_value_at_zero(method):
    found, plain = (
        sg.expect(text, method=method, digits=6) for text in ("relu(sqrt(z^2)/z - 3*z)", "relu(sign(z) - 3*z)")
    )
    assert abs(found.mid - plain.mid) <= found.radius + plain.radius < 1e-5


def test_a_line_with_no_value_at_zero():
    assert sg.expect("(log(z^2) - 2*log(abs(z)) == 0) + z", method="float").contains(1)


@pytest.mark.parametrize("method", METHODS)
def test_a_step_whose_test_is_always_zero(method):
    assert sg.expect("heaviside(floor(z) + ceil(-z), z - pi/4)", method=method, digits=4).contains("-pi/4")


def test_a_long_sum_of_steps_is_not_factored():
    formula = " + ".join(f"tanh({n}*z - 1/{n + 2})" for n in range(1, 15))
    assert 100 < sg.psi_hidden(formula, 0, 0, 1, method="float").rho_out < 14**2
