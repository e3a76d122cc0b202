"""The identities of the tape and the exact rules, against mpmath on the typed text."""

import pickle
import random
from fractions import Fraction

import mpmath
import pytest
from flint import arb
from hypothesis import given, settings
from hypothesis import strategies as st

from symglm.errors import NoProofError
from symglm.formula.calculus import derivative
from symglm.formula.exact import affine_form, is_zero, sign
from symglm.formula.intervals import Interval, is_analytic_on, tight_values, values_on
from symglm.formula.limits import limit
from symglm.formula.points import POINTS, compiled, constant
from symglm.formula.polynomials import factored, irreducible_factors
from symglm.formula.precision import working_precision
from symglm.formula.tape import UNDEFINED, ZERO, Node, Z, apply, node, product, replaced
from tests.formula.taping import tape

SMOOTH = ["exp", "sin", "cos", "tan", "atan", "asinh", "tanh", "sinh", "cosh", "erf", "erfc", "sqrt", "log", "asin"]
IN_MPMATH = {name: getattr(mpmath, name) for name in [*SMOOTH, "pi", "sign", "floor"]} | {"Phi": mpmath.ncdf}
TEMPLATES = [
    *(f"{name}({{}})" for name in [*SMOOTH, "abs", "sign", "floor", "Phi"]),
    *("({} + {})", "({} - {})", "({}*{})", "({}/{})", "max({}, {})", "min({}, {})", "(-{})", "({})**({})"),
    *("({})**2", "({})**-3", "({})**(2/5)", "(1 - {})", "(2 + 3*exp({}))", "(({} < {})*1)"),
]
LEAVES = ["z", "z", "(2*z)", "(z - 1/2)", "(pi/2)", "(pi/3)", "3", "(5/8)", "log(12)", "sqrt(18)"]
formulas = st.recursive(
    st.sampled_from(LEAVES),
    lambda parts: st.builds(str.format, st.sampled_from(TEMPLATES), parts, parts),
    max_leaves=5,
)
points = st.sampled_from([-2.3125, -0.40625, 0.171875, 0.828125, 1.90625])


def by_mpmath(text, point, digits):
    """None unless every part is real and of moderate size."""

    def real(function):
        def checked(*arguments):
            if not all(mpmath.im(each) == 0 and abs(each) < 1e4 for each in arguments):
                raise ValueError
            return function(*arguments)

        return checked if function is not mpmath.pi else function

    exact = text.replace("1/2", "M(1)/2").replace("2/5", "M(2)/5").replace("5/8", "M(5)/8").replace("3", "M(3)")
    names = {name: real(function) for name, function in (IN_MPMATH | {"abs": abs}).items()}
    with mpmath.workdps(digits):
        try:
            value = mpmath.mpmathify(eval(exact, names | {"z": mpmath.mpf(point), "M": mpmath.mpf}))
        except (ValueError, ZeroDivisionError, TypeError):
            return None
    return value if isinstance(value, mpmath.mpf) and mpmath.isfinite(value) else None


@settings(max_examples=1500)
@given(formulas, points)
def test_the_tape_keeps_the_value_of_the_text(text, point):
    true, finer = by_mpmath(text, point, 60), by_mpmath(text, point, 90)
    # Rounding moves a value that sits on a breakpoint or a pole, as sign(sin(pi/2 + pi/2)) does.
    is_delicate = "pi" in text and any(name in text for name in ("sign", "floor", "<", "**", "sqrt", "tan", "log"))
    if true is None or finer is None or abs(true - finer) > 1e-40 or abs(true) > 1e6 or is_delicate:
        return
    formula = tape(text)
    with working_precision(200):
        expected = arb(mpmath.nstr(true, 50), 1e-35)
        for form in (formula, factored(formula)):
            value = compiled(form, ("z",), POINTS)(arb(point))
            assert not value.is_finite() or value.overlaps(expected)
        values = values_on(formula, z=Interval(arb(point - 0.25), arb(point + 0.5)))
        assert not (expected < values.low or expected > values.high)


@pytest.mark.parametrize("name", [*SMOOTH, "Phi"])
def test_a_derivative_is_that_of_mpmath(name):
    text = f"{name}(z**2/3)*z**z"
    with working_precision(100):
        slope = compiled(derivative(tape(text), "z"), ("z",), POINTS)(arb(0.75))
    true = mpmath.diff(lambda z: eval(text, IN_MPMATH | {"z": z}), mpmath.mpf(0.75))
    assert float(slope) == pytest.approx(float(true), rel=1e-12)


@pytest.mark.parametrize(
    "text",
    [
        "log(6) - log(2) - log(3)",
        "sqrt(18) - 3*sqrt(2)",
        "cosh(z)^2 - sinh(z)^2 - 1",
        "tanh(z) + tanh(-z)",
        "sigmoid(z) + sigmoid(-z) - 1",
        "softplus(z) - softplus(-z) - z",
        "erf(z) + erfc(z) - 1",
        "sin(2*z) - 2*sin(z)*cos(z)",
        "sin(z + pi/2) - cos(z)",
        "cos(z)^4 - (1 - sin(z)^2)^2",
        "sqrt(1 + z^2)^2 - z^2 - 1",
        "exp(atanh(1/2))^2 - 3",
    ],
)
def test_a_zero_in_disguise_is_seen_and_its_neighbours_are_not(text):
    assert is_zero(tape(text))
    assert not is_zero(tape(f"{text} + 1e-900")) and not is_zero(tape(f"{text} + exp(-10^5)*z"))


@pytest.mark.parametrize(
    "text", ["abs(z) - z", "sqrt(z^2) - z", "atan(tan(z)) - z", "log(z^2) - 2*log(abs(z)) + (z > 5)"]
)
def test_a_formula_that_is_zero_only_in_part_is_not_zero(text):
    assert not is_zero(tape(text))


def root(text, low, high):
    return Node("root", (tape(text),), (Fraction(low), Fraction(high)))


@pytest.mark.parametrize(
    "claim",
    [root("z^2 - 2", 2, 3), root("z^3 - z", -2, 2), root("atan(1/z)", -1, 2), root("z + sign(z)", -1, 2)],
    ids=["no zero", "three zeros", "a jump", "a switch"],
)
def test_a_false_root_has_no_value(claim):
    assert not constant(claim).is_finite()


def test_a_root_keeps_its_own_factor_and_its_own_bracket():
    two = root("(z^2 - 2)*(z + 3)", "1.41", "1.42")
    assert sign(two**2 - 2) == sign(two - tape("sqrt(2)")) == 0
    # These are below what balls resolve, so only the exact rules could call them zero.
    tiny = apply("exp", -(10**5))
    unresolved = 1 + tiny - apply("exp", tiny)
    assert not is_zero((two + 3) * unresolved) and not is_zero((two + tape("sqrt(2)")) * unresolved)
    with pytest.raises(NoProofError, match="Cannot decide"):
        sign(two**2 - 2 + tiny)


def test_no_decision_is_read_at_the_middle_of_an_unknown_number():
    unknown = Node("anywhere", data=(Fraction(1), Fraction(3)))
    assert sign(unknown) == 1 and is_zero((unknown + 1) ** 2 - unknown**2 - 2 * unknown - 1)
    with pytest.raises(NoProofError):
        sign(unknown - Fraction(3, 2))


def test_a_bounded_derivative_is_not_taken_for_smoothness():
    saw, side = tape("atan(tan(z)) - z"), Interval(arb(1), arb(2))
    assert is_zero(derivative(saw, "z")) and not is_analytic_on(saw, z=side)
    assert tight_values(tape("z - 3*sign(z)"), "z", Interval(arb(-1), arb(2))).low <= -3


@pytest.mark.parametrize(
    ("text", "side", "expected"),
    [
        ("sqrt(z)*cos(z)", 1, "0"),
        ("z*log(z)", 1, "0"),
        ("z*sin(1/z)", -1, "0"),
        ("exp(-1/z)", 1, "0"),
        ("tanh(sin(z)/z)", -1, "tanh(1)"),
        ("(1 - cos(z))/z^2", 1, "1/2"),
        ("atan(1/z)", -1, "-pi/2"),
        ("sigmoid(1/z)", 1, "1"),
        ("exp(-1/z)", -1, None),
        ("sin(1/z)", 1, None),
        ("sigmoid(sin(1/z)/z)", 1, None),
        ("sin(z)/z^2", 1, None),
        ("log(z)*sin(1/z)", 1, None),
        # Their limits are −1/6 and e, which the limits of the parts do not tell.
        ("(sin(z)/z - 1)/z^2", 1, None),
        ("(1 + z)^(1/z)", 1, None),
        ("sqrt(z)/sin(sqrt(z))", 1, None),
    ],
)
def test_a_limit_at_zero_is_right_or_unknown(text, side, expected):
    found = limit(tape(text), "z", ZERO, side)
    assert found is UNDEFINED if expected is None else sign(found - tape(expected)) == 0


@pytest.mark.parametrize("below", ["atan(z/2) + atan(z/3) - pi/4", "z - 1 + atan(1/2) + atan(1/3) - pi/4"])
def test_there_is_no_limit_over_a_hidden_zero(below):
    with pytest.raises(NoProofError):
        limit(tape(f"(z - 1)/({below})"), "z", node(1), 1)


def test_the_order_of_factors_does_not_depend_on_how_they_were_typed():
    for a, b in [("z - 1", "z - 2"), ("-z", "-2*z"), ("z/2", "2^60*z")]:
        assert tape(f"Phi({a})*Phi({b})") is tape(f"Phi({b})*Phi({a})")


def test_factoring_keeps_a_product_that_stands_in_two_orders():
    a, b = tape("sin(z)"), tape("Phi(z)")
    twice = {Node("product", (a, b), (1, 1)): Fraction(1), Node("product", (b, a), (1, 1)): Fraction(1)}
    assert product(irreducible_factors(twice | {node(1): Fraction(-1)})) is 2 * a * b - 1


@pytest.mark.parametrize(
    ("text", "slope"), [("(z + 1)^2 - z^2", 2), ("abs(z)/z", None), ("z + (z > 0)", None), ("z^2", None)]
)
def test_affine_forms(text, slope):
    line = affine_form(tape(text), "z")
    assert (line and line[1][0].data) == slope


def test_a_node_survives_pickling_as_the_same_object():
    formula = tape("relu(z) + tanh(a*z)") + root("z^2 - 2", "1.41", "1.42") * Z
    assert pickle.loads(pickle.dumps(formula)) is formula


@pytest.mark.parametrize("seed", range(30))
def test_factoring_keeps_the_value(seed):
    draw = random.Random(seed)

    def atom():
        function = draw.choice(["sin", "cos", "exp", "Phi", "sigmoid", "softplus"])
        return f"{function}({draw.choice([-2, -1, 1, 2])}*z + {draw.choice([-2, -1, 0])})"

    atoms = [atom(), atom(), atom(), "z", "sqrt(2 + z)", "2", "-1"]
    formula = tape(" + ".join("*".join(draw.choices(atoms, k=draw.randint(1, 3))) for _ in range(4)))
    difference = compiled(factored(formula), ("z",), POINTS)(arb(0.375)) - compiled(formula, ("z",), POINTS)(arb(0.375))
    assert abs(difference) < 1e-8


def test_a_root_gives_a_zero_only_where_its_formula_can_be_solved():
    root = Node("root", (tape("sigmoid(z) + z*sigmoid(z)*sigmoid(-z)"),), (Fraction("-1.279"), Fraction("-1.278")))
    assert is_zero(replaced(tape("1 + z*sigmoid(-z)"), {"z": root}))
    # The first factor vanishes, so that the equation says nothing of Phi(z).
    root = Node("root", (tape("(z - cos(z))*(Phi(z) + 1)"),), (Fraction("0.739"), Fraction("0.74")))
    assert constant(root).is_finite() and not is_zero(replaced(tape("(Phi(z) + 1)*(1e-40 + z - cos(z))"), {"z": root}))


@pytest.mark.parametrize(
    ("cancelling", "stable"),
    [
        ("log(1 - tanh(z)^2)", "log(4) - softplus(2*z) - softplus(-2*z)"),
        ("log(pi - pi*Phi(z))", "log(pi) + log(Phi(-z))"),
        ("1/(1 - exp(z)/(1 + exp(z)))", "1/sigmoid(-z)"),
        ("sqrt(z^2 + 1 - (z^2 + 1)*Phi(z))", "sqrt((z^2 + 1)*Phi(-z))"),
    ],
)
def test_a_sum_that_cancels_in_a_tail_is_factored(cancelling, stable):
    assert tape(cancelling) is tape(stable)
