"""Each question about a channel: yes, no, or unknown."""

import pytest

from symglm import Channel, Distribution
from symglm.analysis import questions
from symglm.analysis.lowering import on_tape
from symglm.analysis.zeros import proposing_zeros
from symglm.formula.tape import ONE, ZERO
from symglm.model import facts
from symglm.model.components import Shape
from symglm.model.lowering import Branch, Lowered
from tests.formula.taping import tape


@pytest.mark.parametrize(
    ("formula", "discrete", "continuous", "even"),
    [
        ("relu", False, True, None),
        ("sign(z)", True, False, None),
        ("abs(z)/z", True, False, None),
        ("floor(abs(z))", True, False, True),
        ("heaviside(relu(z), z)", False, False, None),
        ("tanh(z + (z > 0))", False, False, None),
        ("z*sign(z)", False, True, True),
        ("cbrt(z)", False, True, None),
        ("tanh(z)^2", False, True, True),
        ("softplus(z) - z/2", False, True, True),
        ("atan(1/z)", False, False, None),
        ("atan(tan(z)) - z", None, False, None),
        ("abs(z) + (z > 30)", False, False, None),
        ("bernoulli(p=sigmoid(z))", True, True, None),
        ("poisson(rate=z^2)", True, True, True),
    ],
)
def test_the_answers(formula, discrete, continuous, even):
    channel = Channel(formula)
    assert questions.is_discrete(channel) is discrete
    assert questions.is_continuous(channel) is continuous
    assert questions.is_even(channel) is even


def test_continuity_is_unknown_where_a_limit_is():
    assert questions.is_continuous(Channel("sin(1/z)")) is None


def test_jumps_of_branches_may_cancel_in_their_law():
    assert questions.is_continuous(Channel("A*sign(z)", {"A": "rademacher"})) is True
    assert questions.is_continuous(Channel("A*sign(z)", {"A": "rademacher(p=0.6)"})) is False


@pytest.mark.parametrize(
    ("law", "centred"),
    [
        ("rademacher", True),
        ("uniform(-1, 1)", True),
        ("discrete({-1: 2/3, 2: 1/3})", True),
        ("mixture((1/2, exponential()), (1/2, -1))", True),
        ("density(exp(-x^4))", True),
        ("uniform()", None),
        ("density(exp(-x^4 + x))", None),
        ("density(exp(-x^2), low=-1)", None),
    ],
)
def test_centred_priors(law, centred):
    assert questions.is_centred(Distribution(law)) is centred


@pytest.mark.parametrize(
    ("formula", "before", "after"),
    [
        ("relu(2*z + A)", "1/4", "0"),
        ("z + A + tanh(z + A)", "1", "0"),
        ("tanh(z) + sqrt(3)*A", "0", "3"),
        ("tanh(z + A) + z", "0", "0"),
        ("tanh(z + A) + (z > 5)", "0", "0"),
        ("tanh(z) + A*(1 + (z > 5))", "0", "0"),
    ],
)
def test_noise_is_taken_out_only_if_that_is_exact(formula, before, after):
    lowered = on_tape(Channel(formula, {"A": "normal()"}))
    assert (lowered.noise_before, lowered.noise_after) == (tape(before), tape(after))


@pytest.mark.parametrize(
    "branches",
    [
        [Branch(tape("1/2"), ONE)],
        [Branch(tape("2*sigmoid(z - 50)"), ONE), Branch(tape("1 - 2*sigmoid(z - 50)"), ZERO)],
        [Branch(ONE, tape("A"), (("A", Shape(tape("x^2 - 1e-30"), tape("-1"), ONE)),))],
    ],
    ids=["half a law", "a probability above 1", "a negative density"],
)
def test_what_is_no_distribution_is_not_taken_for_one(branches):
    with proposing_zeros():
        assert facts.is_law(Lowered(tuple(branches), ZERO, ZERO)) is None
        assert facts.is_law(on_tape(Channel("bernoulli(p=z^2/(1 + z^2))")))
