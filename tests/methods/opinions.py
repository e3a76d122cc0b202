"""What the tests of the two uncertified methods share."""

import json
from decimal import Decimal
from pathlib import Path

import mpmath

import symglm as sg

_REFERENCE = Path(__file__).parents[1] / "reference"
EVAL_ROWS = [
    row
    for name in ("values.json", "extremes.json")
    for row in json.loads((_REFERENCE / name).read_text())
    if row["args"][0] == "eval"
]


def name_of(row):
    return " ".join(row["args"][1:])


def assert_reproduces(printed, row, digits):
    for name, expected in row["expect"].items():
        value, radius, expected = Decimal(printed[name]["value"]), Decimal(printed[name]["radius"]), Decimal(expected)
        assert printed[name]["grade"] == "estimated"
        assert abs(value - expected) <= radius + abs(expected).scaleb(1 - row["digits"]), name
        assert radius <= abs(expected).scaleb(-digits), name


def prior(law, r):
    return lambda **options: sg.psi_prior(law, r, **options)


def hidden(formula, q=0.5, r=2, rho=1, **random):
    return lambda **options: sg.psi_hidden(sg.Channel(formula, random), q, r, rho, **options)


def output(formula, q=0.5, rho=1, noise=0, **random):
    return lambda **options: sg.psi_output(sg.Channel(formula, random), q, rho, noise, **options)


def assert_agree(first, second, digits):
    """The two results overlap, and both have this many digits, or twice as many places."""
    for name, one in first._values().items():
        other = getattr(second, name)
        if mpmath.isinf(other.mid) or mpmath.isinf(one.mid):
            assert one.mid == other.mid, name
            continue
        assert one._ball().overlaps(other._ball()), f"{name}: {one} against {other}"
        assert max(one.radius, other.radius) <= 10.0**-digits * max(abs(other.mid), 10.0**-digits), name
