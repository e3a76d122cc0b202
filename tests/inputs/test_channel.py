import re

import numpy as np
import pytest
import sympy as sp
from sympy import stats

from symglm import Channel, InputError, limits, z
from symglm.analysis.lowering import lower
from symglm.inputs.validity import check_channel


@pytest.mark.parametrize(
    ("formula", "random", "cause"),
    [
        ("rleu", {}, "Did you mean 'relu'"),
        ("tanh(x)", {}, "does not depend on z"),
        (sp.tanh(sp.Symbol("x")), {}, "does not depend on z"),
        ("A*z", {"B": "normal()"}, "does not occur"),
        ("z", {"z": "normal()"}, "cannot name"),
        ("A*z + B", {"A": "normal()", "B": "normal(mean=A)"}, "independent"),
        ("z/A", {"A": "bernoulli(p=0.5)"}, "with A = 0"),
        ("z/A", {"A": "normal()"}, "diverges at A = 0"),
        ("z + log(A)", {"A": "normal()"}, "log(A) has no real value"),
        ("z*exp(A)", {"A": "laplace()"}, "no second moment"),
        ("A*z", {"A": "poisson(rate=2)"}, "only be an output"),
        (stats.Normal("A", 0, 1) * z + stats.Uniform("A", 0, 1), {}, "Rename one"),
        (stats.Normal("A", 0, 1) * z + sp.Symbol("A"), {}, "Rename one"),
        (stats.Normal("A", 0, 1) * z, {"A": "uniform()"}, "Rename one"),
        (stats.given(stats.Normal("A", 0, 1), stats.Normal("A", 0, 1) > 0) * z, {}, "conditioned"),
        ("normal(mean=1/z)", {}, "no second moment"),
    ],
)
def test_refuses(formula, random, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        check_channel(Channel(formula, random))


def test_a_borrowed_name_alone_is_an_activation_and_otherwise_a_parameter():
    assert Channel("Swish") == Channel("silu")
    assert [name.name for name in Channel("swish*z").parameters] == ["swish"]


def test_the_second_moment_depends_on_rho():
    channel = Channel("exp(z**2/8)")
    check_channel(channel, sp.Integer(1))
    with pytest.raises(InputError, match="no second moment"):
        check_channel(channel, sp.Integer(2))


def test_an_endless_analysis_is_refused(monkeypatch):
    channel = Channel("sqrt(" + "abs(" * 17 + "z" + "".join(f" - 1/{n})" for n in range(1, 18)) + " - 1e-9)")
    monkeypatch.setattr(limits, "ANALYSIS_SECONDS", 1e-6)
    with pytest.raises(InputError, match="too intricate"):
        check_channel(channel)


def test_discrete_variables_become_branches():
    branches = lower(Channel("A*B*z", {"A": "bernoulli(p=0.8)", "B": "rademacher"})).branches
    fifth = sp.Rational(1, 5)
    assert {branch.formula: branch.weight for branch in branches} == {0: fifth, z: 2 * fifth, -z: 2 * fifth}


def test_gaussian_noise_is_taken_out_on_both_sides():
    lowered = lower(Channel("tanh(z + 2*A) + B", {"A": "normal(var=3)", "B": "normal(std=5)"}))
    assert [branch.formula for branch in lowered.branches] == [sp.tanh(z)]
    assert (lowered.noise_before, lowered.noise_after) == (12, 25)


@pytest.mark.parametrize("formula", ["z + tanh(z + A)", "tanh(z*A)", "tanh(z + A) + tanh(z - A)"])
def test_other_gaussian_noise_stays(formula):
    lowered = lower(Channel(formula, {"A": "normal()"}))
    assert (lowered.noise_before, lowered.noise_after, len(lowered.branches[0].variables)) == (0, 0, 1)


def test_sympy_random_variables_equal_typed_ones():
    assert Channel(z * stats.Normal("A", 1, 2)) == Channel("A*z", {"A": "normal(mean=1, var=4)"})


def test_repr_is_a_way_to_make_it_again():
    assert repr(Channel("exp(1)*A*relu(z)", {"A": "rademacher"})) == (
        "Channel('exp(1)*A*Max(0, z)', random={'A': 'rademacher'})"
    )


def test_a_channel_is_called_on_arrays():
    inputs = np.array([[-1e3, 0], [0.5, 1e3]])
    with np.errstate(all="raise"):
        assert Channel("relu")(inputs).tolist() == [[0, 0], [0.5, 1e3]]
        assert Channel("log(cosh(z))")(inputs)[:, 0] == pytest.approx([1e3 - np.log(2), np.log(np.cosh(0.5))])
        assert Channel("1")(inputs).shape == (2, 2) and Channel("tanh")(0.5) == np.tanh(0.5)
    assert Channel("A*z + self", {"A": "normal()"})([1, 2], A=[[1], [3]], self=1).tolist() == [[2, 3], [4, 7]]


@pytest.mark.parametrize(
    "channel, inputs, values, message",
    [
        (Channel("A*z", {"A": "normal()"}), 1, {}, "draws of the random variable A"),
        (Channel("a*z"), 1, {}, "value of the parameter a"),
        (Channel("a*z"), 1, {"a": 1, "b": 2}, "no value for 'b'"),
        (Channel("a*z"), [1, 2], {"a": [1, 2, 3]}, "broadcast"),
        (Channel("poisson(rate=z^2)"), 1, {}, "likelihood"),
        (Channel("z"), [1j], {}, "real numbers"),
    ],
    ids=str,
)
def test_a_call_that_lacks_something(channel, inputs, values, message):
    with pytest.raises(InputError, match=message):
        channel(inputs, **values)
