import mpmath
import pytest

import symglm as sg


def test_the_perceptron_constant_of_ding_and_sun():
    value = sg.expect("tanh(sqrt(s)*z)^2", parameters={"s": "2.576351316"}, digits=20)
    assert value.grade == "certified" and value.radius < 1e-20
    assert 0.56394907949 < float(value) < 0.56394908030


@pytest.mark.parametrize(
    ("formula", "mean"),
    [
        ("cos(3*z)", "exp(-9/2)"),
        ("abs(z)", "sqrt(2/pi)"),
        ("exp(20*z)", "exp(200)"),
        ("z^20", "654729075"),
        ("Phi(z)^5", "1/6"),
        ("log(Phi(z))", "-1"),
        ("sigmoid(z)", "1/2"),
        ("1/(1 + z^2)", "sqrt(2*pi)*exp(1/2)*Phi(-1)"),
        ("Heaviside(z - 8)", "Phi(-8)"),
        ("exp(-100*(z - 5)^2)", "exp(-2500/201)/sqrt(201)"),
        ("sin(z)/z", "sqrt(pi/2)*erf(1/sqrt(2))"),
        ("floor(z)", "-1/2"),
    ],
)
def test_a_known_mean(formula, mean):
    value = sg.expect(formula, digits=18)
    assert value.contains(mean) and value.radius <= 1e-18 * abs(value.mid)


def test_an_integrable_singularity():
    with mpmath.workdps(30):
        assert sg.expect("log(abs(z))").contains(-(mpmath.euler + mpmath.log(2)) / 2)


def test_random_variables_are_averaged_too():
    assert sg.expect(sg.Channel("max(z, A)", {"A": "normal()"}), digits=6).contains("1/sqrt(pi)")


@pytest.mark.parametrize("formula", ["1/z", "exp(z^2)", "log(z)"])
def test_a_formula_without_a_mean_is_bad_input(formula):
    with pytest.raises(sg.InputError):
        sg.expect(formula)
