"""Tails, slivers and norms against true values, and the reductions of lemma 12 and of counts."""

import math
from fractions import Fraction
from types import SimpleNamespace

import mpmath
import pytest
from flint import arb
from scipy import stats

import symglm as sg
from symglm.errors import NoProofError
from symglm.formula.meaning import meaning
from symglm.formula.precision import working_precision
from symglm.formula.tape import ZERO, node
from symglm.methods.certified import advised
from symglm.model.components import UNIFORM
from symglm.proof.channels.count_entropy import _mean_log_factorial
from symglm.proof.integrals.means import CentredNormal, mean, norm
from symglm.proof.integrals.trimming import CUTS, sliver_bound
from tests.formula.taping import tape

STANDARD = CentredNormal(arb(1))
A = (("A", UNIFORM.mapped(meaning)),)


@pytest.fixture(autouse=True)
def proving():
    with advised(), working_precision(128):
        yield


def careless(start, share):
    """An adviser who cuts off far too much."""
    return SimpleNamespace(
        tail_start=lambda *_: node(start), cut_near=lambda _, __, end, other: end + (other - end) * share
    )


@pytest.mark.parametrize(
    ("text", "variables", "true"),
    [
        ("exp(z)", (), math.exp(0.5)),
        ("log(abs(z))", (), -0.6351814227307391),
        ("abs(z)^(-1/2)", (), 1.7200799746490392),
        (
            "max(z, A)^2",
            A,
            float(mpmath.quad(lambda a: a * a * mpmath.ncdf(a) + a * mpmath.npdf(a) + mpmath.ncdf(-a), [0, 1])),
        ),
    ],
)
def test_what_a_careless_adviser_cuts_off_is_still_in_the_radius(text, variables, true):
    sharp = mean(tape(text), STANDARD, variables, arb(1e-6))
    assert sharp.overlaps(arb(true, 1e-7)) and sharp.rad() < 1e-6
    with CUTS.given_by(careless(2, Fraction(1, 100))):
        coarse = mean(tape(text), STANDARD, variables, arb(1e-6))
    assert coarse.is_finite() and coarse.contains(sharp) and abs(coarse.mid() - true) > 1e-4


@pytest.mark.parametrize(
    "adviser", [careless(-3, Fraction(1, 100)), careless(1, Fraction(1, 100)), careless(9, 2), careless(9, -1)]
)
def test_a_cut_on_the_wrong_side_is_refused(adviser):
    with CUTS.given_by(adviser), pytest.raises(NoProofError):
        mean(tape("log(abs(z - 2))"), STANDARD, (), arb(1e-6))


@pytest.mark.parametrize("text", ["log(z)", "log(z - sin(z))", "z^(-9/10)", "3*cos(z)*log(z) + z^(-1/2)", "log(z)^2"])
def test_the_bound_on_a_sliver_is_above_its_integral_and_not_far_above(text):
    names = {name: getattr(mpmath, name) for name in ("log", "sin", "cos")}

    def size(t):
        return abs(eval(text.replace("^", "**"), names | {"z": t**10})) * 10 * t**9

    with mpmath.workdps(400):
        true = float(mpmath.quad(size, [1e-12, mpmath.mpf(2) ** -1], maxdegree=4))
    assert true * (1 - 1e-9) <= sliver_bound(tape(text), "z", ZERO, node(Fraction(1, 1024))) < 300 * true


@pytest.mark.parametrize(
    ("text", "square"),
    [
        ("Piecewise((A*z^(21/2), z > 0), (0, True))", 2**10 * math.factorial(10) / math.sqrt(2 * math.pi) / 3),
        ("(z + A)*z^5", 10395 + 945 / 3),
        ("exp(3*z + A)", math.exp(18) * (math.e**2 - 1) / 2),
        ("exp(z)*(exp(z) + A)*(exp(z) + 2*A)", math.exp(18)),
    ],
)
def test_a_norm_is_above_the_true_one(text, square):
    assert math.sqrt(square) < norm(tape(text), 2, STANDARD, A) < 1e4 * math.sqrt(square)


def test_noise_after_the_activation_is_no_different_from_noise_in_a_variable():
    # The weights sum to 1 only in disguise of two laws, which keeps this Gaussian from being taken out.
    kept = sg.psi_prior("mixture((1/2, normal(mean=1, var=1/2)), (1/2, normal(mean=-1, var=1/2 + 1e-30)))", 3, digits=6)
    taken = sg.psi_prior("mixture((1/2, normal(mean=1, var=1/2)), (1/2, normal(mean=-1, var=1/2)))", 3, digits=6)
    for name in ("mutual_information", "mmse"):
        assert float(getattr(taken, name)) == pytest.approx(float(getattr(kept, name)), rel=3e-6)


@pytest.mark.parametrize("rate", [0.5, 7, 300])
def test_the_counts_left_out_of_an_entropy_are_in_its_radius(rate):
    true = stats.poisson(rate).expect(
        lambda counts: [math.lgamma(k + 1) for k in counts], maxcount=5000, tolerance=1e-14
    )
    ball = _mean_log_factorial(arb(rate), arb(0.01))
    assert ball.overlaps(arb(true, 1e-9)) and ball.rad() < 0.03


@pytest.mark.parametrize("name", ["formula", "switch", "name", "self"])
def test_a_random_variable_may_have_any_name(name):
    assert sg.expect(sg.Channel(f"floor(2*{name})*z^2", {name: "uniform()"}), digits=6).contains("1/2")


@pytest.mark.parametrize(
    "channel", ["silu", "gelu", "bernoulli(p=1/2 + atan(z)/pi)", "bernoulli(p=(1 + z/sqrt(1 + z^2))/2)"]
)
def test_outputs_that_need_the_exact_rules(channel):
    proved, rough = (sg.psi_output(channel, q="1/2", rho=1, digits=3, method=m).psi for m in ("certified", "float"))
    assert proved.grade == "certified" and abs(proved.mid - rough.mid) <= proved.radius + rough.radius
