import math
import re
from decimal import Decimal
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from symglm import limits
from symglm.algebra.core import core_form
from symglm.algebra.functions import Phi, symbol, z
from symglm.algebra.text import as_text
from symglm.errors import InputError
from symglm.formula.vocabulary import ACTIVATIONS, FUNCTIONS
from symglm.inputs.reading import as_formula, as_number

DEFINITIONS = {
    "linear": lambda t: t,
    "relu": lambda t: max(t, 0),
    "leaky_relu": lambda t: max(t, t / 100),
    "relu6": lambda t: min(max(t, 0), 6),
    "hard_tanh": lambda t: min(max(t, -1), 1),
    "hard_sigmoid": lambda t: min(max(t + 3, 0), 6) / 6,
    "sign": lambda t: math.copysign(1, t),
    "abs": abs,
    "door": lambda t: 1 if abs(t) > 0.67449 else -1,
    "tanh": math.tanh,
    "erf": math.erf,
    "sigmoid": lambda t: (1 + math.tanh(t / 2)) / 2,
    "softplus": lambda t: math.log1p(math.exp(t)),
    "elu": lambda t: t if t > 0 else math.expm1(t),
    "gelu": lambda t: t * math.erfc(-t / math.sqrt(2)) / 2,
    "silu": lambda t: t / (1 + math.exp(-t)),
    "He3": lambda t: t**3 - 3 * t,
}
AS_IN_NUMPY = {
    **{f"{name}(z)": getattr(np, name) for name in ("expm1", "log1p", "log2", "log10", "round")},
    "maximum(z, 1) + 3*minimum(z, 2)": lambda t: max(t, 1) + 3 * min(t, 2),
    "clamp(z, 1, 2) + sgn(z - 1) + identity(z)": lambda t: np.clip(t, 1, 2) + np.sign(t - 1) + t,
    "mod(-z, 2)": lambda t: -t % 2,
    "swish(z) - 2*expit(z)": lambda t: (t - 2) / (1 + math.exp(-t)),
    "mish(z)": lambda t: t * math.tanh(math.log1p(math.exp(t))),
    "softsign(-z)": lambda t: -t / (1 + t),
}


def at(formula, point):
    return float(formula.xreplace({z: sp.Rational(str(point))}))


@pytest.mark.parametrize("name", [*ACTIVATIONS, "He3"])
def test_a_name_stands_for_its_usual_function(name):
    for point in (-7, -0.9, -0.3, 0.5, 2, 7):
        assert at(as_formula(name), point) == pytest.approx(DEFINITIONS[name](point), rel=1e-12)
    assert at(as_formula(f"{name}(z - 1)"), 3) == pytest.approx(DEFINITIONS[name](2), rel=1e-12)


@pytest.mark.parametrize("text", AS_IN_NUMPY)
def test_names_from_other_libraries_mean_what_they_mean_there(text):
    for point in (0.3, 1.7, 2.4):
        assert at(as_formula(text), point) == pytest.approx(AS_IN_NUMPY[text](point), rel=1e-12)


@pytest.mark.parametrize("name", sorted(FUNCTIONS.keys() - {"max", "min", "clip", "hermite"}))
def test_the_core_form_is_the_same_function(name):
    formula, point = as_formula(f"{name}(z)"), 1.7 if name.endswith("cosh") else 0.7
    assert at(core_form(formula), point) == pytest.approx(at(formula, point), rel=1e-12)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.1*z", z / 10),
        ("1e-12", sp.Rational(1, 10**12)),
        ("-z^2 + 1", 1 - z**2),
        ("2^3^2", sp.Integer(512)),
        ("MAX(z, 0)", sp.Max(z, 0)),
        ("max(1, max(z, 2), 0)", sp.Max(z, 2)),
        ("ReLU", sp.Max(z, 0)),
        (" z·Φ(z)\u00a0−\nz² ", z * Phi(z) - z**2),
        ("lambda*gamma + beta*E*I", symbol("lambda") * symbol("gamma") + sp.prod(map(symbol, ["beta", *"EI"]))),
        ("leaky_relu(slope=0.2)", sp.Piecewise((z, z > 0), (z / 5, True))),
        ("0 < z <= 1", sp.Piecewise((1, (z > 0) & (z <= 1)), (0, True))),
        ("LeakyReLU(z, 0.2) + HardTanh", as_formula("leaky_relu(slope=0.2) + hard_tanh")),
        ("round*mod*step + maximum(z, 0)", sp.prod(map(symbol, ["round", "mod", "step"])) + sp.Max(z, 0)),
        ("log(z, 2)", sp.log(z) / sp.log(2)),
        ("+".join(["z"] * 300), 300 * z),
    ],
    ids=lambda case: str(case)[:25],
)
def test_reads(text, expected):
    assert as_formula(text) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("z²³", "two ways"),
        ("z²^3", "two ways"),
        ("z²3", "Syntax error"),
        ("2z", "needs its *"),
        ("a(z + 1)", "needs its *"),
        ("tanh z", "needs brackets"),
        ("f(z) = z", "right-hand side"),
        ("|z|", "abs(z)"),
        ("leaky-relu", "Write leaky_relu"),
        (r"\tanh(z)", "not as LaTeX"),
        ("z .* tanh(z)", "Leave out the dot"),
        ("Tanh[z]", "round brackets"),
        ("z % 1", "mod(a, b)"),
        ("where(z > 0, z, 0)", "Piecewise"),
        ("theta(z)", "Heaviside"),
        ("1,5*z", "Decimals take a point"),
        ("tahn(z)", "Did you mean 'tanh'"),
        ("z + normal()", "--random"),
        ("np.tanh(z)", "write tanh("),
        ("__import__('os').getcwd()", "Python code"),
        ("z.__class__", "Python code"),
        ("lambda z: z", "Python code"),
        ("[z for z in (1, 2)]", "Python code"),
        ("tanh(**z)", "Python code"),
        ("z if z > 0 else 0", "Piecewise"),
        ("tanh(z, 1)", "Wrong arguments"),
        ("leaky_relu(z, slop=1)", "Did you mean 'slope'"),
        ("leaky_relu(0.2)", "leaky_relu(slope="),
        ("elu(alpha=1, alpha=2)", "twice"),
        ("clip(z, 1, -1)", "low ≤ high"),
        ("1/0", "division by zero"),
        ("0**z", "undefined"),
        ("log(z, 0)", "base"),
        ("sqrt(-1)", "not a real number"),
        ("nan", "not a finite number"),
        ("9**9**9", "too large"),
        ("2**(z + 9**9)", "too large"),
        ("exp(10**9*log(9))", "too large"),
        ("sigmoid(z + 10**9*log(9))", "too large"),
        ("erfc(10**900)", "too near zero"),
        ("floor(10**999*pi)", "too large"),
        ("exp(exp(exp(exp(10))))", "limited to 1000 digits"),
        ("1e999999999", "limited to 1000 digits"),
        ("1" * 5000, "limited to 1000 digits"),
        ("z**9**9", "Exponents are limited"),
        ("((z + 1)**200 + 1)**200", "limited to degree"),
        ("(" * 500 + "z" + ")" * 500, "nests"),
        ("-" * 5000 + "z", "nests"),
        ("gelu(" * 15 + "z" + ")" * 15, "too large"),
        ("z+" * 6000 + "z", "characters"),
    ],
    ids=lambda text: text[:25],
)
def test_refuses(text, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        as_formula(text)


@pytest.mark.parametrize(("text", "culprit"), [("z^2 + * 3", "*"), ("σ·z² + tahn(z)", "t"), ("1 + (z", "(")])
def test_an_error_points_at_its_place(text, culprit):
    with pytest.raises(InputError) as caught:
        as_formula(text)
    _, shown, pointer = str(caught.value).split("\n")
    assert shown[pointer.index("^")] == culprit


def test_a_formula_that_keeps_sympy_busy_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "ANALYSIS_SECONDS", 0.2)
    with pytest.raises(InputError, match="too intricate"):
        as_formula("elu(" * 12 + "z" + ")" * 12)
    assert as_formula("z + z") == 2 * z


@pytest.mark.parametrize(
    "tenth",
    [sp.Float("0.1", 5), 0.1, "1/10", np.float32(0.1), np.array(0.1), Fraction(1, 10), Decimal("0.1"), sp.Float(0.1)],
)
def test_numbers_are_exact(tenth):
    assert as_number(tenth, "q") == sp.Rational(1, 10)


def test_a_sympy_float_does_not_underflow():
    assert as_number(sp.Float("1e-400", 15), "q") == sp.Rational(1, 10**400)
    assert as_number(sp.Float(0.1 + 0.2), "q") == sp.Rational("0.30000000000000004")


def test_an_mpmath_number_keeps_its_binary_value():
    assert as_number(mpmath.mpf(-0.1), "q") == sp.Rational(Fraction(-0.1))


@pytest.mark.parametrize("bad", [True, None, 1j, math.nan, math.inf, [1], np.ones(2), "z", mpmath.inf])
def test_what_is_not_a_number_is_refused_by_name(bad):
    with pytest.raises(InputError, match=r"^rho"):
        as_number(bad, "rho")


def test_sympy_expressions_are_adopted():
    plain = sp.Symbol("z")
    assert as_formula(sp.Max(plain, 0.1)) == sp.Max(z, sp.Rational(1, 10))
    assert as_formula(sp.Lambda(sp.Symbol("t"), sp.Symbol("t") ** 2)) == z**2
    assert as_formula(sp.log(1 + plain**2, 2, evaluate=False)) == sp.log(1 + z**2) / sp.log(2)
    assert as_formula(sp.Mod(plain, 2)) == z - 2 * sp.floor(z / 2)


@pytest.mark.parametrize(
    "bad",
    [
        sp.I * z,
        sp.oo * z,
        sp.Integral(z, z),
        sp.Function("f")(z),
        sp.DiracDelta(z),
        sp.Piecewise((1, sp.Symbol("a")), (z, True)),
        sp.Pow(9, 9**9, evaluate=False),
        z * sp.Symbol("a}"),
        np.tanh,
    ],
    ids=lambda bad: type(bad).__name__,
)
def test_unusable_objects_are_refused(bad):
    with pytest.raises(InputError):
        as_formula(bad)


TEMPLATES = ["({} + {})", "{}*{}", "max({}, {})", "tanh({}) - {}", "elu({})/3 + {}", "({} == {})", "abs({})^3*{}"]
FORMULAS = st.recursive(
    st.sampled_from(["z", "a", "lambda", "exp(1)", "pi", "0.25", "Heaviside(z, 1)", "Phi(-z)"]),
    lambda parts: st.builds(str.format, st.sampled_from(TEMPLATES), parts, parts),
    max_leaves=4,
)


@settings(max_examples=60)
@given(FORMULAS)
def test_printed_formulas_read_back(text):
    formula = as_formula(text)
    point = {z: sp.Rational(-3, 7), symbol("a"): sp.Integer(2), symbol("lambda"): sp.Integer(5)}
    assert float(as_formula(as_text(formula)).subs(point)) == pytest.approx(float(formula.subs(point)))


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"z019.e+-*/^(),<=&[]{}:'_ ", "max", "exp", "Piecewise", "True"]), max_size=9))
def test_any_text_is_a_formula_or_an_input_error(tokens):
    try:
        formula = as_formula("".join(tokens))
    except InputError as error:
        assert str(error)
    else:
        assert isinstance(formula, sp.Expr)
