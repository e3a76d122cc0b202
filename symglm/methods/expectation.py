"""The mean of a formula over a standard Gaussian."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import sympy as sp
from flint import arb

from symglm import runtime
from symglm.algebra.taping import ball_of
from symglm.analysis.lowering import lower, on_tape
from symglm.errors import AccuracyError, InputError, NoProofError
from symglm.formula.precision import working_precision
from symglm.inputs.channel import Channel
from symglm.methods.certified import advised
from symglm.methods.choice import as_digits, bits_for, method_named
from symglm.methods.refinement import Values, refine, rough_sizes
from symglm.methods.scalars import bound_channel, labelled
from symglm.proof.scalars import Balls, certified_mean
from symglm.proof.value import Value, estimated
from symglm.symbolic.cells import Cutter
from symglm.symbolic.moments import average
from symglm.symbolic.symbols import Normal

_NAME = "the mean"


def _closed_form(channel: Channel) -> sp.Expr | None:
    cutter = Cutter()
    with suppress(InputError):
        formula = average(lower(channel), lambda value: value, sp.S.One, cutter)
        return None if formula.has(sp.Integral, sp.Sum) or cutter.normalizers else formula
    return None


def _size_of(closed_form: sp.Expr | None) -> arb | None:
    """It only sets the first tolerance. Without it, a rough proof costs less than floats would."""
    with suppress(NoProofError, InputError):
        return None if closed_form is None else ball_of(closed_form.rewrite(Normal, sp.exp))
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
    method_named(method)
    closed_form = _closed_form(channel)

    def compute(tolerances: Balls, name: str = method) -> Values:
        if name == "certified":
            with advised():
                return {_NAME: certified_mean(on_tape(channel), tolerances[_NAME], digits)}
        return {_NAME: estimated(method_named(name).expectation(channel, sp.S.One, tolerances[_NAME]), digits)}

    def package(values: Values) -> Value:
        return labelled(values[_NAME], closed_form)

    with runtime.time_budget(time_budget), working_precision(bits_for(digits)):
        if method == "certified":
            return refine(compute, package, {_NAME: _size_of(closed_form)}, digits)
        in_floats = partial(compute, {_NAME: arb(10) ** -digits}, "float")
        if method != "float":
            return refine(compute, package, rough_sizes(in_floats, [_NAME]), digits)
        value = package(in_floats())
    if not value._is_finite:
        raise AccuracyError("The mean is beyond the range of floats.", value)
    return value
