import math

import mpmath
import pytest
import sympy as sp
from scipy import integrate, special

import symglm as sg
from tests.methods.opinions import EVAL_ROWS, assert_agree, assert_reproduces, hidden, name_of, output, prior


def assert_is(value, expected, digits=10):
    assert abs(value.mid - expected) <= value.radius + 4e-16 * abs(expected)
    assert value.radius <= 10.0**-digits * abs(expected)


@pytest.mark.parametrize("row", EVAL_ROWS, ids=name_of)
def test_reference_values(row, run):
    assert_reproduces(run(*row["args"], "--method", "float", "--json").json, row, 10)


@pytest.mark.parametrize("r", [1e-3, 2, 1e12])
def test_exact_cases(r):
    assert_is(sg.psi_prior("normal()", r, method="float").mutual_information, math.log1p(r) / 2)
    assert_is(sg.psi_hidden("z", 0.25, r, 1, method="float").mutual_information, math.log1p(0.75 * r) / 2)


def test_with_no_overlap_a_layer_is_the_prior_of_its_output():
    layer = sg.psi_hidden("Phi(z)", 0, 30, 1, method="float")
    assert_is(layer.psi, sg.psi_prior("uniform()", 30, method="float").psi.mid)


def test_gaussian_noise_before_the_activation_adds_to_rho():
    noisy = hidden("tanh(z + A)", A="normal(var=0.5)")(method="float")
    assert_is(noisy.psi, hidden("tanh(z)", rho=1.5)(method="float").psi.mid)


CERTIFIED = {
    "relu at q = 0": output("relu", 0, noise=0.125),
    "relu at a small q": hidden("relu", "1e-6", 60),
    "a jump and a kink": hidden("sign(z) + relu(z - 1)", 0, 1, 700),
    "hard tanh, tiny noise": output("hard_tanh", noise="1e-12"),
    "dropout, tiny noise": output("A*relu(z)", 0.9, noise="1e-12", A="bernoulli(p=0.8)"),
    "an irrational corner": hidden("max(z, cos(z))"),
    "a large rho": hidden("tanh", 500_000, 2, 10**6),
    "a small rho": hidden("gelu", "5e-7", 2, "1e-6"),
    "r = 0": hidden("silu", r=0),
    "q = rho": hidden("elu", 1),
    "a tiny mmse": prior("rademacher", 50),
    "a very sparse prior": prior("gauss_bernoulli(p=1e-9)", 10**12),
    "a laplace prior": prior("mixture((0.3, laplace()), (0.7, 0))", 100),
    "a density": prior("density(exp(-x**4))", 5),
    "logistic labels": output("bernoulli(p=sigmoid(3*z))"),
    "a quantiser": output("clip(floor(4*z), -8, 7)"),
    "noiseless relu": output("relu"),
}


SLOW_PROOFS = {"dropout, tiny noise", "relu at a small q", "a jump and a kink", "hard tanh, tiny noise", "a large rho"}
SLOW_PROOFS |= {"an irrational corner"}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW_PROOFS)) for name in CERTIFIED]
)
def test_radii_are_honest_against_proofs(name):
    assert_agree(CERTIFIED[name](method="float"), CERTIFIED[name](digits=12), 9)


def test_a_noiseless_square_is_a_noiseless_modulus_stretched():
    square, modulus = (output(formula)(method="float") for formula in ("z^2", "abs(z)"))
    assert_is(square.psi, modulus.psi.mid - (mpmath.log(2) - mpmath.euler) / 2)
    assert_is(square.dpsi_dq, modulus.dpsi_dq.mid)


def test_a_noiseless_product_of_two_gaussians():
    def density(y):
        return special.k0(y) / math.pi

    expected = -2 * integrate.quad(lambda u: special.entr(density(math.exp(u))) * math.exp(u), -40, 4, epsabs=1e-12)[0]
    assert output("A*z", 0, A="normal()")(method="float").psi.mid == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    "formula, random",
    [
        ("A*relu(z)", {"A": "uniform(low=1, high=2)"}),
        ("poisson(rate=relu(z))", {}),
        ("poisson(rate=exp(2*z))", {}),
        ("silu", {}),
        ("A*relu(z + B) + C", {"A": "bernoulli(p=0.8)", "B": "uniform(low=-1, high=1)", "C": "normal(var=0.1)"}),
        ("sign(z + A)", {"A": "logistic()"}),
    ],
)
def test_the_slope_is_that_of_psi(formula, random):
    below, above = (output(formula, q, **random)(method="float") for q in ("0.4999", "0.5001"))
    slope = (below.dpsi_dq.mid + above.dpsi_dq.mid) / 2
    assert (above.psi.mid - below.psi.mid) / 2e-4 == pytest.approx(slope, rel=1e-6)


@pytest.mark.parametrize(
    "case, slope",
    [
        (output("poisson(rate=z^2)", 1), 2),
        (output("poisson(rate=exp(z))", 1), math.exp(0.5) / 2),
        (output("z + A", 1, A="laplace()"), 0.5),
        (hidden("abs(z)", 1), 1),
        (output("A*(z + 1) - A*z - A + z", 1, A="uniform()"), math.inf),
        (hidden("z*log(abs(z))", 1), math.pi**2 / 8 + (1 - (float(mpmath.euler) + math.log(2)) / 2) ** 2),
        (hidden("A*sign(z)", 1, A="rademacher"), 0),
        (output("poisson(rate=abs(z))", 1), math.inf),
        (output("z + A", 1, A="uniform()"), math.inf),
        (output("sign(z + A)", 1, A="uniform()"), math.inf),
        (hidden("relu(z) + sign(z)/10^6", 1), math.inf),
        (hidden("tanh(z) + sign(z - 57)", 1), math.inf),
        (hidden("A*sign(z)", 1, A="uniform()"), math.inf),
        (output("tanh", 1), math.inf),
    ],
)
def test_the_slope_at_full_overlap(case, slope):
    assert float(case(method="float").dpsi_dq) == pytest.approx(slope, rel=1e-10, abs=1e-25)


@pytest.mark.parametrize(
    "formula, mean",
    [
        ("exp(8*z)", math.exp(32)),
        ("exp(0.45*z^2)", math.sqrt(10)),
        ("log(abs(z))", -(mpmath.euler + math.log(2)) / 2),
        ("abs(z)^(-1/2)", 2**-0.25 * math.gamma(0.25) / math.sqrt(math.pi)),
        ("floor(z)", -0.5),
        ("atan(1/z) + relu(z)", 1 / math.sqrt(2 * math.pi)),
        ("Heaviside(z - 12)", mpmath.ncdf(-12)),
        ("exp(-10^6*(z - 3)^2)", math.exp(-9e6 / (2e6 + 1)) / math.sqrt(2e6 + 1)),
        (sg.Channel("A*z^2 + B", {"A": "exponential(rate=2)", "B": "normal(mean=3)"}), 3.5),
        ("poisson(rate=z^2)", 1),
    ],
    ids=str,
)
def test_means(formula, mean):
    assert_is(sg.expect(formula, method="float"), mean)


def test_what_floats_cannot_do_is_refused_with_the_remedy():
    with pytest.raises(sg.AccuracyError, match="mpmath"):
        sg.psi_hidden(sp.besselj(0, sg.z), 0.5, 2, 1, method="float")
    with pytest.raises(sg.AccuracyError, match="mpmath"):
        output("tanh(A*z)", A="uniform(low=1, high=2)")(method="float")
