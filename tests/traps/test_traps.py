"""No false certificate: on the known traps, and on a slice of the generated ones. And the judge is judged."""

import json
import math
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import mpmath
import pytest
from scipy.special import ndtr

import symglm as sg
from tests.traps import judge
from tests.traps.generator import FAMILIES, Case, case
from tests.traps.run import FAULTS, line, summary, trial, truth_of, verdict, warm_up

ROOT = Path(__file__).parents[2]
ROWS = json.loads((ROOT / "tests" / "reference" / "traps.json").read_text())
each_row = pytest.mark.parametrize("row", ROWS, ids=lambda row: " ".join(row["args"][:3]))
GAUSSIAN_ENTROPY, MEAN_ABS = math.log(2 * math.pi * math.e) / 2, math.sqrt(2 / math.pi)


def asked(text, question="mean", **random):
    return Case("", question, text, random, 6)


@each_row
def test_a_known_trap_is_right_or_refused(run, row):
    finished = run(*row["args"], "--digits", row["digits"], "--json")
    assert finished.status in (0, 3), finished.err
    if finished.status == 3 and not finished.out:
        return
    for name, expected in row["expect"].items():
        value = json.loads(finished.out)[name] if name else json.loads(finished.out)
        # The expected figures have 16 digits.
        assert abs(Decimal(value["value"]) - Decimal(expected)) <= Decimal(value["radius"]) + Decimal("1e-13")


@pytest.mark.parametrize(
    "text",
    [
        "sin(z - 1)*sin(z - 2) + sin(z - 2)*sin(z - 1) > 1/2",
        "(sin(z - 1) + sin(z - 2))^2 - sin(z - 1)^2 - sin(z - 2)^2 > 1/2",
        "Phi(z - 1)*Phi(z - 2) > 1/10",
        "relu(softplus(z - 1)*softplus(z - 2) - 1)",
        "sign(atan(z - 1)*atan(z - 2) - 1)",
        "abs(pi^z - 2)",
        "sqrt(1/2 + atan(z)/pi)",
        "log(z + sqrt(z^2 + 4))",
    ],
)
def test_a_certified_mean_agrees_with_the_judge(text):
    assert verdict(asked(text), sg.expect(text, digits=6))[0] == "right"


@pytest.mark.parametrize(
    ("text", "expected"),
    [("sign((-1)^(sign(z)*(sin(z)^2 + cos(z)^2)))", -1), ("sign((atan(1/2) + atan(1/3) - pi/4)^(1 + z^2))", 0)],
)
def test_a_power_of_a_constant_need_not_be_positive(text, expected):
    with suppress(sg.AccuracyError):
        assert abs(float(sg.expect(text, digits=6)) - expected) < 1e-6


@each_row
def test_the_judge_knows_the_traps(row):
    words, [expected] = row["args"], row["expect"].values()
    random = dict([words[-1].split("=", 1)]) if "--random" in words else {}
    truth = truth_of(asked(words[1], **random) if words[0] == "expect" else asked(words[2], "entropy"))
    assert abs(truth.value - float(expected)) <= truth.error < 1e-4 * abs(float(expected))


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        (asked("relu"), MEAN_ABS / 2),
        (asked("gelu(z)"), 1 / math.sqrt(4 * math.pi)),
        (asked("floor(z) + cos(z)"), math.exp(-0.5) - 0.5),
        (asked("log(abs(z))"), -(0.5772156649015329 + math.log(2)) / 2),
        (asked("abs(z)^(-1/3)"), 2 ** (-1 / 6) * math.gamma(1 / 3) / math.sqrt(math.pi)),
        (asked("1000*(z^2 - 2*z + 1 < 1e-6)"), 1000 * (ndtr(1.001) - ndtr(0.999))),
        (asked("Piecewise((z^(3/2)*sqrt(z), z > 0), (0, True))"), 0.5),
        (asked("heaviside(sin(z)^2 + cos(z)^2 - 1, z^2)"), 1),
        (asked("(z > A)*B", A="discrete({0: 1/4, 1: 3/4})", B="bernoulli(0.3)"), 0.3 * (1 / 8 + 0.75 * ndtr(-1))),
        (asked("abs(z + A)", A="normal(var=3)"), 2 * MEAN_ABS),
        (asked("z^floor(A) > 0", A="exponential()"), 1 - 0.5 / (1 + math.e)),
        (asked("exp(z)", "second moment"), math.exp(2)),
        (asked("sign(z - 1)*(z - 1) + z", "slope"), 4 * ndtr(-1)),
        (asked("abs(mod(z, 2) - 1)", "slope"), 1),
        (asked("z^3", "entropy"), -GAUSSIAN_ENTROPY - math.log(3) + 0.5772156649015329 + math.log(2)),
        (asked("abs(z)", "entropy"), math.log(2) - GAUSSIAN_ENTROPY),
        (asked("atan(z) + atan(1/z)", "entropy"), -math.log(2)),
    ],
    ids=lambda each: getattr(each, "text", ""),
)
def test_the_judge_on_closed_forms(question, expected):
    truth = truth_of(question)
    assert abs(truth.value - expected) <= truth.error < (5e-3 if question.question == "entropy" else 1e-4)


@pytest.mark.parametrize("text", ["tanh(z + (z > 0))", "atan(tan(z))", "z + (z > 7)/1000", "sqrt(abs(z - 1/3))"])
def test_the_judge_finds_an_infinite_slope(text):
    assert judge.mean_square_slope(text) == (math.inf, 0)


@pytest.mark.parametrize("text", ["sqrt(z)^2", "0*log(z + 5)", "1/relu(z) > 0", "sqrt(abs(z - 1) - 1e-3)"])
def test_the_judge_finds_an_interval_with_no_value(text):
    with pytest.raises(judge.UndefinedError):
        judge.moment(text, {})


@pytest.mark.parametrize(("text", "expected"), [("tanh(10*z) < 1", 1), ("floor(erf(1/z))", -0.5)])
def test_the_judge_knows_when_floats_fail(text, expected):
    rough, precise = (judge.moment(text, {}, precise=precise) for precise in (False, True))
    assert 1e-3 < abs(rough.value - expected) <= rough.error
    assert abs(precise.value - expected) <= precise.error < 1e-6


@pytest.mark.parametrize(
    ("question", "mid", "outcome"),
    [
        (asked("z > 1"), ndtr(-1), "right"),
        (asked("z > 1"), ndtr(-1) + 2e-6, "false"),
        (asked("z > 1", "slope"), 0, "false"),
        (asked("z > 1", "slope"), math.inf, "right"),
        (asked("relu", "slope"), math.inf, "false"),
        (asked("sqrt(z)^2"), 0, "undefined"),
        (asked("1/z"), 0, "unjudged"),
    ],
)
def test_verdicts(question, mid, outcome):
    claim = sg.Value(mpmath.mpf(mid), mpmath.mpf(1e-6), "certified")
    assert verdict(question, claim)[0] == outcome


def test_the_judge_shares_no_code_with_symglm():
    program = "import sys, tests.traps.judge; sys.exit(bool({'symglm', 'sympy', 'flint'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT).returncode == 0


def test_a_case_depends_on_its_seed_alone():
    cases = [case(seed) for seed in range(1000)]
    assert cases[::-1] == [case(seed) for seed in reversed(range(1000))]
    assert {each.family for each in cases} == set(FAMILIES)
    assert len({each.text for each in cases}) > 850


def test_a_slice_of_the_run():
    warm_up()
    trials = [trial(seed, seconds=0.5) for seed in range(100)]
    print(summary(trials))
    assert [line(found) for found in trials if found.outcome in FAULTS] == []
    # Refusing everything would be no proof of soundness.
    assert Counter(found.outcome for found in trials)["right"] >= 50


def test_the_judge_admits_that_mass_lies_beyond_its_range():
    question = asked("Piecewise(((2*z - sqrt(2))^(2*z - sqrt(2)), 2*z > sqrt(2)), (0, True))", "second moment")
    truth = truth_of(question)
    assert abs(truth.value - 1.43628243510127e36) < truth.error
