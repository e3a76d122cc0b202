"""The mean of a formula over a standard Gaussian."""

from collections.abc import Mapping
from typing import Any

import sympy as sp
from flint import arb

from symglm import runtime
from symglm.analysis.lowering import lower
from symglm.errors import AccuracyError
from symglm.formula.compiler import constant
from symglm.formula.precision import working_precision
from symglm.inputs.channel import Channel
from symglm.methods.choice import as_digits, bits_for, grade_of, method_named
from symglm.methods.refinement import Balls, refine
from symglm.methods.scalars import as_label, bound_channel
from symglm.proof.value import Value
from symglm.symbolic.cells import Cutter
from symglm.symbolic.moments import average

_NAME = "the mean"


def _closed_form(channel: Channel) -> sp.Expr | None:
    cutter = Cutter()
    formula = average(lower(channel), lambda value: value, sp.S.One, cutter)
    return None if formula.has(sp.Integral, sp.Sum) or cutter.normalizers else formula


def _guess(channel: Channel, closed_form: sp.Expr | None) -> arb | None:
    """A rough size, which only sets the tolerance."""
    try:
        if closed_form is not None:
            return constant(closed_form)
        return method_named("float").expectation(channel, sp.S.One, arb(1e-3))
    except Exception:  # whatever stops the floats must not stop a proof
        return None


def expect(
    formula: Any,
    *,
    digits: int = 15,
    method: str = "certified",
    parameters: Mapping[Any, Any] | None = None,
    time_budget: float | None = None,
) -> Value:
    """E f(z) for a standard Gaussian z. A Channel is averaged over its random variables too.

    >>> expect("tanh(sqrt(s)*z)^2", parameters={"s": "2.576351316"}, digits=10).contains("0.563949079881645929")
    True
    """
    channel, digits = bound_channel(formula, sp.S.One, parameters, power=1), as_digits(digits)
    chosen, closed_form = method_named(method), _closed_form(channel)

    def compute(tolerances: Balls) -> Balls:
        return {_NAME: chosen.expectation(channel, sp.S.One, tolerances[_NAME])}

    def package(balls: Balls) -> tuple[Value, dict[str, Value]]:
        value = Value._from_ball(balls[_NAME], grade_of(method), digits, closed_form=as_label(closed_form))
        return value, {_NAME: value}

    with runtime.time_budget(time_budget), working_precision(bits_for(digits)):
        if method != "float":
            return refine(compute, package, {_NAME: _guess(channel, closed_form)}, digits)
        value = package(compute({_NAME: arb(10) ** -digits}))[0]
    if not value._is_finite:
        raise AccuracyError("The mean is beyond the range of floats.", value)
    return value
