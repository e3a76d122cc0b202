"""Generated programs against certified values."""

import math
import shutil
from functools import cache

import mpmath
import pytest

import symglm as sg
from symglm.formula.vocabulary import ACTIVATIONS
from symglm.testing import assert_matches
from tests.codegen.programs import in_c, in_julia, in_python

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
slow = pytest.mark.slow
UNLISTED = "z*tanh(softplus(z))/2 + max(z - 1, 0)"


def with_laws(formula, **laws):
    return sg.Channel(formula, laws)


@cache
def certified(subject, kind, **point):
    return getattr(sg, f"psi_{kind}")(subject, **point, digits=12)


def assert_certified(program, subject, kind, points, **fixed):
    for point in points:
        reference = certified(subject, kind, **point, **fixed)
        assert reference.psi.grade == "certified"
        for name, value in program.psi(**point)._asdict().items():
            assert value == pytest.approx(float(getattr(reference, name)), rel=1e-10, abs=1e-14), (name, point)


@pytest.mark.parametrize(
    ("subject", "kind", "noise", "point"),
    [
        ("gauss_bernoulli(p=0.3, mean=1)", "prior", None, {"r": 5}),
        ("density(1 - x**2, -1, 1)", "prior", None, {"r": 5}),
        (
            with_laws("relu(z + A) + B", A="normal(var=0.3)", B="normal(var=0.2)"),
            "hidden",
            None,
            {"q": 0.5, "r": 2, "rho": 1},
        ),
        ("hard_tanh", "output", None, {"q": 0.2, "rho": 1, "noise": 0.5}),
        ("relu6", "output", 0, {"q": 3, "rho": 9}),
        ("bernoulli(p=sigmoid(2*z))", "output", 0, {"q": 0.5, "rho": 1}),
    ],
    ids=str,
)
def test_python_and_c(subject, kind, noise, point, tmp_path):
    derivation, fixed = sg.derive(subject, kind, noise=noise), {} if noise is None else {"noise": noise}
    for program in (in_python(derivation), in_c(derivation, tmp_path)):
        assert_certified(program, subject, kind, [point], **fixed)


@pytest.mark.parametrize("language", ["c", pytest.param("python", marks=slow)])
def test_an_activation_in_no_list_passes_check(language, run, write, tmp_path):
    derivation = sg.derive(UNLISTED)
    assert run("derive", "hidden", UNLISTED, "--format", language).out.strip() == derivation.code(language).strip()
    values = (in_c(derivation, tmp_path) if language == "c" else in_python(derivation)).psi(0.5, 2, 1)
    table = f"q,r,rho,{','.join(values._fields)}\n0.5,2,1,{','.join(map(repr, values))}\n"
    assert run("check", "hidden", UNLISTED, write(table, "mine.csv"), "--rtol", "1e-10").status == 0


@pytest.mark.parametrize(
    ("subject", "kind"),
    [
        ("rademacher", "prior"),
        *(pytest.param(prior, "prior", marks=slow) for prior in ["gauss_bernoulli(p=1e-3)", "laplace(mean=0.5)"]),
        *(pytest.param(name, kind, marks=slow) for name in ["relu", "sign"] for kind in ["hidden", "output"]),
    ],
)
def test_the_hard_regimes(subject, kind, tmp_path):
    assert_matches(in_c(sg.derive(subject, kind), tmp_path).psi, subject, kind, rtol="1e-10", atol="1e-17")


def test_no_signal_and_full_overlap(tmp_path):
    points = [{"q": 0.5, "r": 0, "rho": 1}, {"q": 1, "r": 2, "rho": 1}, {"q": 0, "r": 2, "rho": 1}]
    assert_certified(in_c(sg.derive("elu"), tmp_path), "elu", "hidden", points)
    assert in_python(sg.derive("sign")).psi(1, 2, 1)[:2] == (pytest.approx(1), math.inf)


def test_the_error_that_other_programs_get_wrong_at_high_signal(tmp_path):
    assert in_c(sg.derive("relu"), tmp_path).psi(0.5, 1e8, 1).mmse == pytest.approx(5.00912e-9, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    "channel",
    [
        "floor(z)",
        "abs",
        with_laws("z + A", A="uniform(-1, 1)"),
        *(
            pytest.param(channel, marks=slow)
            for channel in [
                *("z", "door", "tanh", "elu", "z**2", "min(abs(z), 1)", "poisson(rate=softplus(z))"),
                "discrete({-1: Phi(-z - 1), 0: 1 - Phi(-z - 1) - Phi(z - 1), 1: Phi(z - 1)})",
                "normal(mean=tanh(z), var=0.8)",
                with_laws("A*sign(z)", A="rademacher(p=0.9)"),
                with_laws("sign(z + A)", A="logistic()"),
            ]
        ),
    ],
    ids=str,
)
def test_a_noiseless_output(channel, tmp_path):
    program = in_c(sg.derive(channel, "output", noise=0), tmp_path)
    assert_certified(program, channel, "output", [{"q": 0.5, "rho": 1}], noise=0)


@slow
@pytest.mark.parametrize(
    "channel",
    [
        *ACTIVATIONS,
        *("He3", "max(z/2, cos(z))", "ceiling(1 - z)/2", "clip(floor(2*z), -2, 1)"),
        with_laws("A*relu(z)", A="bernoulli(p=0.8)"),
        with_laws("A*z", A="normal(mean=1, var=0.04)"),
    ],
    ids=str,
)
def test_a_hidden_layer(channel, tmp_path):
    assert_certified(in_c(sg.derive(channel), tmp_path), channel, "hidden", [{"q": 0.5, "r": 2, "rho": 1}])


def exact_posterior(activation, cuts, y, m, v, noise):
    """By mpmath, on panels that are graded towards each cut."""
    with mpmath.workdps(35):
        points = sorted({cut + side * mpmath.mpf(4) ** -n for cut in cuts for side in (-1, 0, 1) for n in range(-2, 7)})

        def log(z):
            return -((z - m) ** 2) / (2 * v) - (y - activation(z)) ** 2 / (2 * noise)

        top = max(map(log, points))

        def mean(f):
            return mpmath.quad(lambda z: f(z) * mpmath.exp(log(z) - top), points, method="gauss-legendre", maxdegree=4)

        mass = mean(lambda z: 1)
        x, z = mean(activation) / mass, mean(lambda z: z) / mass
        var_x, var_z = mean(lambda u: (activation(u) - x) ** 2) / mass, mean(lambda u: (u - z) ** 2) / mass
        log_density = top + mpmath.log(mass / (2 * mpmath.pi * mpmath.sqrt(v * noise)))
        return [float(value) for value in (log_density, x, var_x, z, var_z, (z - m) / v)]


@pytest.mark.parametrize(
    ("formula", "activation", "cuts", "point"),
    [
        ("abs", abs, [0], (-40, 3, 0.5, 0.1)),
        ("hard_tanh", lambda z: min(max(z, -1), 1), [-1, 1], (2, -300, 1, 1e-5)),
        ("z**2", lambda z: z * z, [-10, 10], (100, 0.01, 1, 0.01)),
        ("tanh", mpmath.tanh, [math.atanh(0.9)], (0.9, -30, 1, 1e-6)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_posterior_far_in_the_tails(formula, activation, cuts, point):
    found = in_python(sg.derive(formula, "output")).posterior(*point)
    assert list(found) == pytest.approx(exact_posterior(activation, cuts, *point), rel=1e-10, abs=0)


def test_a_probability_that_underflows_keeps_its_logarithm():
    found = in_python(sg.derive("sign", "output", noise=0)).posterior(1, -1000, 1)
    assert found.log_density == pytest.approx(float(mpmath.log(mpmath.ncdf(-1000))), rel=1e-14)
    assert found.var_z == pytest.approx(1e-6 - 6e-12 + 5e-17, rel=1e-12, abs=0)


@slow
@pytest.mark.skipif(not shutil.which("julia"), reason="Julia is not installed")
@pytest.mark.parametrize(
    ("subject", "kind", "noise", "point"),
    [
        (UNLISTED, "hidden", None, (0.5, 2, 1)),
        ("mixture((0.5, laplace(scale=b)), (0.5, density(1/cosh(x))))", "prior", None, (3, 0.7)),
        ("clip(erf(z), -0.5, 0.9)", "output", 0, (0.5, 1)),
        ("M_LN2*sqrt(relu(z - self)) + body*end*z", "hidden", None, (1, 2, 1, 1, 2, 3, 0.5)),
        ("floor(z)", "output", None, (0.5, 1, 0.5)),
        ("poisson(rate=softplus(z))", "output", 0, (0.5, 1)),
    ],
    ids=str,
)
def test_julia_gives_what_c_gives(subject, kind, noise, point, tmp_path):
    derivation = sg.derive(subject, kind, noise=noise)
    (found,) = in_julia(derivation, tmp_path, "psi", [point])
    assert found == pytest.approx(list(in_c(derivation, tmp_path).psi(*point)), rel=1e-11)
