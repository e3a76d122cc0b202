from fractions import Fraction

import mpmath
import pytest

import symglm as sg
from tests.methods.opinions import EVAL_ROWS, name_of


def check(run, row, digits):
    found = run(*row["args"], "--digits", digits, "--json").json
    for name, expected in row["expect"].items():
        value, radius, expected = Fraction(found[name]["value"]), Fraction(found[name]["radius"]), Fraction(expected)
        assert found[name]["grade"] == "certified"
        assert radius <= abs(value) / 10**digits
        assert abs(value - expected) <= radius + abs(expected) * Fraction(10, 10 ** row["digits"])


@pytest.mark.parametrize("row", EVAL_ROWS, ids=name_of)
def test_reference_row(run, row):
    check(run, row, 20 if row["digits"] > 28 else 10)


@pytest.mark.slow
@pytest.mark.parametrize("row", EVAL_ROWS, ids=name_of)
def test_reference_row_to_all_its_digits(run, row):
    check(run, row, row["digits"])


def test_tiny_errors_keep_their_digits():
    assert f"{sg.psi_prior('rademacher', r=50).mmse:.3e}" == "2.404e-12"
    assert f"{sg.psi_hidden('relu', q=0.5, r=1e8, rho=1, digits=7).mmse:.5e}" == "5.00912e-9"


@pytest.mark.parametrize("r", [1e4, 1e12])
def test_atoms_far_apart_give_their_entropy(r):
    result = sg.psi_prior("rademacher", r=r)
    assert result.mutual_information.contains("log(2)") and result.mmse.radius < 1e-30


def test_the_exact_cases():
    assert sg.psi_prior("normal()", r=3).psi.contains("(3 - log(4))/2")
    assert sg.psi_hidden("z", q="1/4", r=2, rho=1).psi.contains("(2 - log(5/2))/2")
    assert sg.psi_output("sign(z)", q=3, rho=6).psi.contains("-1/2")


def test_an_affine_layer_in_disguise_is_integrated_to_the_exact_case():
    result = sg.psi_hidden("softplus(z) - softplus(-z)", q="1/4", r=2, rho=1, digits=8)
    assert result.psi.closed_form is None
    assert result.psi.contains("(2 - log(5/2))/2") and result.dpsi_dq.contains("2/5") and result.mmse.contains("3/10")


def test_a_closed_form_reads_back():
    value = sg.psi_hidden("sign(z)*max(abs(z) - 0.5, 0)", q=0, r=0, rho=1).rho_out
    assert value.contains(value.closed_form)


def test_no_call_changes_the_precision_of_the_caller():
    from flint import ctx

    before = ctx.prec, ctx.cap, mpmath.mp.prec
    sg.psi_hidden("tanh", q="1 - 1e-6", r=2, rho=1, digits=3)
    assert (ctx.prec, ctx.cap, mpmath.mp.prec) == before
