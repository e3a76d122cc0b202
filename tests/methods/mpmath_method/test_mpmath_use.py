import re
from pathlib import Path

import gmpy2
import mpmath
import pytest
import sympy as sp
from flint import arb

import symglm as sg
from symglm import runtime
from symglm.algebra.functions import Phi, Softplus
from symglm.errors import OutOfTimeError
from symglm.methods import mpmath as highprec
from symglm.methods.mpmath.arithmetic import arithmetic
from symglm.methods.mpmath.programs import program
from symglm.methods.protocol import Point
from symglm.proof.protocol import Tolerances


@pytest.mark.parametrize(
    "formula, mean",
    [
        ("exp(8*z)", "exp(32)"),
        ("exp(0.45*z^2)", "sqrt(10)"),
        ("floor(z)", "-1/2"),
        ("cos(10*z)", "exp(-50)"),
        ("Heaviside(z - 6)", "Phi(-6)"),
        ("exp(-10^6*(z - 3)^2)", "exp(-9*10^6/(2*10^6 + 1))/sqrt(2*10^6 + 1)"),
        ("log(abs(z))", -(sp.EulerGamma + sp.log(2)) / 2),
        (sp.besselj(0, sg.z), sp.exp(-sp.Rational(1, 4)) * sp.besseli(0, sp.Rational(1, 4))),
        (sg.Channel("A*z^2", {"A": "exponential(rate=2)"}), "1/2"),
    ],
    ids=str,
)
def test_means(formula, mean):
    found = sg.expect(formula, method="mpmath", digits=20)
    assert found.grade == "estimated" and found._is_accurate
    assert found.contains(mean if isinstance(mean, str) else str(mean.evalf(60)))


def test_a_function_that_balls_do_not_know():
    """With a monotone activation and no noise, ψ is −H(z) − E ln φ′. Here φ′ = 2 + J₁′."""
    found = sg.psi_output(2 * sg.z + sp.besselj(1, sg.z), 0, 1, 0, method="mpmath", digits=8)
    stretch = mpmath.fp.quad(lambda t: mpmath.fp.npdf(t) * mpmath.fp.log(2 + float(mpmath.besselj(1, t, 1))), [0, 3, 8])
    assert float(found.psi) == pytest.approx(-mpmath.log(2 * mpmath.pi * mpmath.e) / 2 - 2 * stretch, rel=1e-8)
    assert found.dpsi_dq.contains("1/2")


@pytest.mark.slow
def test_atoms_that_cannot_be_listed_are_refused():
    channel, half = sg.Channel("floor(A*z)", {"A": "uniform(low=1, high=2)"}), sp.S.Half
    with pytest.raises(sg.AccuracyError, match="Add a little noise"):
        highprec.observe(channel, Point(half, half, sp.S.Zero), Tolerances(arb(1e-3), None, None))


@pytest.mark.parametrize("far, slope", [("sign(z - 57)", float("inf")), ("relu(z - 57)", 1)])
def test_a_corner_where_z_has_no_mass(far, slope):
    assert float(sg.psi_hidden(f"z + {far}", 1, 2, 1, method="mpmath", digits=4).dpsi_dq) == pytest.approx(slope, 1e-4)


def test_solves_a_model():
    model = sg.Model("rademacher", [sg.Layer("sign(z)", alpha=1)], noise=0)
    fine, rough = sg.solve(model, method="mpmath", digits=18), sg.solve(model, method="float")
    for name in ("mmse", "mutual_information"):
        value = getattr(fine, name)
        assert value.grade == "estimated" and value.radius < 1e-18
        assert value._ball().overlaps(getattr(rough, name)._ball())


def test_reports_progress_and_keeps_to_the_budget():
    heard = []
    with runtime.reporting_to(heard.append), pytest.raises(OutOfTimeError):
        sg.psi_hidden("tanh", 0.5, 2, 1, method="mpmath", digits=60, time_budget=1)
    with runtime.reporting_to(heard.append):
        sg.psi_output("sign(z)", 0.5, 1, method="mpmath", digits=5)
    assert any("Integrating" in message for message in heard)


def test_the_precision_of_the_caller_is_neither_used_nor_changed():
    with mpmath.workdps(5), gmpy2.context(precision=10):
        found = sg.psi_prior("rademacher", 1, method="mpmath", digits=20)
        assert (mpmath.mp.dps, gmpy2.get_context().precision) == (5, 10)
    assert found.psi.contains("0.16316917965316838799519520001710719")


@pytest.mark.parametrize("places", [25, 120])
def test_the_functions_of_the_innermost_loops(places):
    numbers = arithmetic(places)
    mp, z = numbers.mp, sg.z
    pairs = {sp.exp(z): mp.exp, Phi(z): mp.ncdf, Softplus(z): lambda x: mp.log1p(mp.exp(x))}
    pairs[sp.log(abs(z))] = lambda x: mp.log(abs(x))
    with numbers.context():
        evaluate = program(list(pairs), ((z,),), numbers, {})
        for text in ("-40.3", "-11.0624", "-1e-30", "0.0625", "0.77", "5.5", "300"):
            for ours, theirs in zip(evaluate(gmpy2.mpfr(text)), pairs.values(), strict=True):
                assert abs(mp.mpf(ours) / theirs(mp.mpf(text)) - 1) < mp.mpf(10) ** (5 - places)


def test_takes_no_numerics_from_the_other_methods():
    others = r"symglm\.(formula|proof\.(?!protocol)|methods\.(certified|floats))"
    for path in Path(highprec.__file__).parent.glob("*.py"):
        assert not re.search(others, path.read_text()), path.name
