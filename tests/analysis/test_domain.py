import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from symglm.algebra.functions import z
from symglm.algebra.taping import taped
from symglm.analysis.domain import check_real, divergence, limited_analysis, negative_point
from symglm.errors import InputError
from symglm.formula.meaning import meaning
from symglm.inputs.reading import as_term


@pytest.fixture(autouse=True)
def analysing():
    with limited_analysis():
        yield


@pytest.mark.parametrize(
    "text",
    [
        "log(z)",
        "0*sqrt(z - 1)^2 + z",
        "log(z) - log(z) + z",
        "relu(z)/relu(z) + z",
        "exp(log(z))",
        "log(z + 50)",
        "z**z",
        "asin(z)",
        "sqrt(sin(z) + 0.999)",
        "1/floor(z)",
        "log(relu(z))",
        "floor(log(z))",
        "Piecewise((1, log(z) > 1), (0, True))",
        "Piecewise((sqrt(z), z > -1), (0, True))",
    ],
)
def test_not_real(text):
    with pytest.raises(InputError, match=r"not (a )?real"):
        check_real(as_term(text), "z")


@pytest.mark.parametrize(
    "text",
    ["log(abs(z))", "sqrt(relu(z))", "cbrt(z)", "asin(tanh(z))", "Piecewise((log(z), z > 1), (0, True))"],
)
def test_real(text):
    assert check_real(as_term(text), "z") is None


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("1/z", "at z = 0"),
        ("1/(z - 100)", "at z = 100"),
        ("abs(z)**(-1/2)", "at z = 0"),
        ("exp(1/z)", "at z = 0"),
        ("exp(z**2/4)", "as z → −∞"),
        ("exp(z**3)", "as z → +∞"),
        ("exp(exp(z))", "as z → +∞"),
        ("exp(z*relu(z))", "as z → +∞"),
        ("exp(z**2/5)", None),
        ("abs(z)**(-1/4)", None),
        ("sin(z)/z", None),
        ("exp(-exp(z))", None),
        ("z**100*exp(30*z)", None),
    ],
)
def test_where_the_second_moment_diverges(text, place):
    assert divergence(meaning(as_term(f"({text})^2*exp(-z^2/2)")), "z") == place


@settings(max_examples=25)
@given(st.integers(-40, 40), st.integers(-2, 2), st.integers(0, 12))
def test_a_narrow_dip_below_zero_is_found(centre, depth, smallness):
    parabola = sp.expand((z - centre) ** 2 - sp.Rational(depth, 10**smallness))
    point = negative_point(taped(parabola), "z")
    assert parabola.subs(z, sp.Rational(point)) < 0 if depth > 0 else point is None
