"""The checker of signs, pieces and cells, with honest and with lying proposals."""

import math
from fractions import Fraction

import pytest
from flint import arb

from symglm.errors import NoProofError
from symglm.formula import signs as checker
from symglm.formula.cells import Cell, cells
from symglm.formula.pieces import pieces
from symglm.formula.points import POINTS, compiled, constant
from symglm.formula.signs import ZEROS, EndlessError, analytic_parts, signs
from symglm.formula.tape import ENDLESS, bundle, node
from tests.formula.taping import tape


@pytest.fixture(autouse=True)
def nothing_remembered():
    checker._signs.cache_clear()
    pieces.cache_clear()


def ends_of(found):
    return [float(constant(part[1])) for part in found[:-1]]


@pytest.mark.parametrize(
    ("text", "points", "sides"),
    [
        ("coth(z - 1)", [1], [-1, 1]),
        ("atan(1/(z - 1)) + z/10", [1], [-1, 1]),
        ("1/z - z", [-1, 0, 1], [1, -1, 1, -1]),
        ("tanh(z) - z", [0], [1, -1]),
        ("exp(z) - 1 - z", [0], [1, 1]),
        ("z - cos(z)", [0.7390851332151607], [-1, 1]),
        ("atan(z) + atan(1/z) - pi/2", [0], [-1, 0]),
    ],
)
def test_signs_on_the_line(text, points, sides):
    found = list(signs(tape(text), "z"))
    assert ends_of(found) == pytest.approx(points) and [side for *_, side in found] == sides


@pytest.mark.parametrize(
    ("text", "proposed"),
    [
        pytest.param("(z - 1/3)^2 - 1e-30", [], id="a narrow dip is left out"),
        pytest.param("z^3 - z", ["1"], id="two of three zeros are left out"),
        pytest.param("z^2 - 2", ["-sqrt(2)", "sqrt(2) - 1e-200"], id="a zero is a little off"),
        pytest.param("z^2 - 1e-150*z - 1e-300", ["0"], id="a pair of zeros is taken for a double one"),
        pytest.param("1 + z^2 - 1e-40*z^4", [], id="far zeros are left out"),
    ],
)
def test_a_false_proposal_is_refused(text, proposed):
    with ZEROS.given_by(lambda *_: [tape(point) for point in proposed]), pytest.raises(NoProofError):
        list(signs(tape(text), "z"))


def test_needless_and_outlying_points_do_no_harm():
    with ZEROS.given_by(lambda *_: [node(5), node(Fraction(1, 2)), node(1), node(1), node(-7)]):
        found = list(signs(tape("z^2 - 1"), "z", node(0), node(2)))
    assert ends_of(found) == [0.5, 1] and [side for *_, side in found] == [-1, -1, 1]


@pytest.mark.parametrize("text", ["sqrt(z - 1)^2", "log(z^2 - 1e-20)", "asin(z/9)", "1/(sin(z)^2 + cos(z)^2 - 1)"])
def test_a_formula_that_is_not_real_has_no_analytic_parts(text):
    with pytest.raises(NoProofError, match="not shown to be real"):
        analytic_parts(tape(text), "z")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("heaviside(relu(z), z)", ["z", "1"]),
        ("Piecewise((log(z), z > 1), (0, True))", ["0", "log(z)"]),
        ("(z^2 > 2) + (z > sqrt(2))", ["1", "0", "2"]),
        ("clip(floor(z), -1, 1)", ["-1", "0", "1"]),
        ("floor(2*tanh(z))", ["-2", "-1", "0", "1"]),
        ("relu(z) - relu(-z)", ["z"]),
        ("relu(z)^(1/2)*(z - cos(z) > 0)*sign(cos(z) - z)", ["0", "-sqrt(z)"]),
    ],
)
def test_pieces(text, expected):
    assert [piece.formula for piece in pieces(tape(text))] == [tape(part) for part in expected]


def test_endless_pieces_need_a_window():
    with pytest.raises(EndlessError):
        pieces(tape("tan(z) > 0"))
    assert len(pieces(tape("tan(z) > 0"), "z", node(0), node(7))) == 5


def test_a_case_that_is_missing_is_refused():
    with pytest.raises(NoProofError, match="has no value"):
        pieces(tape("Piecewise((z, z > 0))"), "z", -ENDLESS, ENDLESS)


def area(test):
    """Of the part of the square (−1, 2)² on which the test holds, by a Gauss rule on each cell."""
    rule = [arb.legendre_p_root(24, k, weight=True) for k in range(24)]
    total = 0.0
    for formula, cell in cells(bundle(tape(test)), Cell(dict.fromkeys("zA", (node(-1), node(2))))):
        integrand = compiled(cell.on_box(formula.args[0]) * cell.jacobian, ("z", "A"), POINTS)
        sides = [[constant(end) for end in cell.box[name]] for name in "zA"]
        first, second = ([((a + b + (b - a) * t) / 2, (b - a) * w / 2) for t, w in rule] for a, b in sides)
        total += float(sum(v * w * integrand(z, a) for z, v in first for a, w in second))
    return total


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        ("z > A", 4.5),
        ("z + A > 3", 0.5),
        ("A*z > 1", 3 - math.log(4)),
        ("tanh(z - A) > tanh(1)", 2),
        ("z^2 > A^2", 4.5),
        ("(z^2 + A + 2)/(z^2 + 2) > 1", 6),
        ("exp(z) > exp(2*A)", 3.75),
        ("z^floor(A) > 0", 7),
        ("floor(z - A) == 0", 2.5),
    ],
)
def test_cells_have_the_area_of_their_test(test, expected):
    assert area(test) == pytest.approx(expected, rel=1e-9)
