"""The three scalar free entropies and their slopes."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import sympy as sp
from flint import arb

from symglm import runtime
from symglm.algebra.order import sign
from symglm.algebra.text import as_text
from symglm.analysis.lowering import lower
from symglm.errors import InputError
from symglm.formula.compiler import constant
from symglm.formula.parser import as_number
from symglm.formula.precision import working_precision
from symglm.inputs.channel import Channel, as_prior
from symglm.inputs.distribution import Distribution
from symglm.inputs.parameters import as_values, check_all_set, check_known
from symglm.inputs.validity import check_channel
from symglm.methods.choice import as_digits, bits_for, grade_of, method_named
from symglm.methods.exact import exact_entries
from symglm.methods.protocol import Method, Point
from symglm.methods.refinement import Balls, refine
from symglm.proof.protocol import Tolerances
from symglm.proof.value import Value
from symglm.symbolic.moments import closed_second_moment
from symglm.symbolic.symbols import Normal

_ENTRIES = ("information", "mmse", "fisher", "rho_out")


@dataclass(frozen=True, repr=False)
class ScalarResult:
    """A scalar free entropy and its companions. Those that do not apply are None."""

    psi: Value
    dpsi_dq: Value | None = None
    dpsi_dr: Value | None = None
    rho_out: Value | None = None
    mmse: Value | None = None
    mutual_information: Value | None = None

    def _values(self) -> dict[str, Value]:
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name)) is not None}

    def to_json(self) -> dict[str, dict[str, str]]:
        return {name: value.to_json() for name, value in self._values().items()}

    def __repr__(self) -> str:
        return "\n".join(
            f"{name:<19}{value}{f'  = {value.closed_form}' if value.closed_form else ''}"
            for name, value in self._values().items()
        )


@dataclass(frozen=True)
class _Combination:
    """A reported number, as a constant plus multiples of the entries that a method computes."""

    coefficients: Mapping[str, sp.Expr]
    offset: sp.Expr = sp.S.Zero

    def _terms(self) -> dict[str, sp.Expr]:
        return {name: coefficient for name, coefficient in self.coefficients.items() if coefficient != 0}

    def ball(self, entries: Balls) -> arb:
        total = constant(self.offset)
        for name, coefficient in self._terms().items():
            if (side := _infinite_side(entries[name]) * sign(coefficient)) != 0:
                return arb.pos_inf() if side > 0 else arb.neg_inf()
            total += constant(coefficient) * entries[name]
        return total

    def closed_form(self, entries: Mapping[str, sp.Expr]) -> sp.Expr | None:
        terms = self._terms()
        if not terms.keys() <= entries.keys():
            return None
        return self.offset + sp.Add(*(coefficient * entries[name] for name, coefficient in terms.items()))


def _infinite_side(ball: arb) -> int:
    return (ball == arb.pos_inf()) - (ball == arb.neg_inf())


def _entry(name: str, coefficient: sp.Expr = sp.S.One) -> _Combination:
    return _Combination({name: coefficient})


def _gaussian_channel(r: sp.Expr) -> dict[str, _Combination]:
    return {
        "psi": _Combination({"rho_out": r / 2, "information": -sp.S.One}),
        "dpsi_dr": _Combination({"rho_out": sp.S.Half, "mmse": -sp.S.Half}),
        "rho_out": _entry("rho_out"),
        "mmse": _entry("mmse"),
        "mutual_information": _entry("information"),
    }


@dataclass(frozen=True)
class _Request:
    source: Channel | Distribution
    point: Point
    reported: Mapping[str, _Combination]
    digits: int

    def _compute(self, method: Method, tolerances: Balls) -> Balls:
        allowed: dict[str, arb] = {}
        for name, combination in self.reported.items():
            for entry, coefficient in combination._terms().items():
                # The second moment is cheap, so it takes the smaller share of an error.
                share = 0.1 if entry == "rho_out" else 0.9
                tolerance = (share * tolerances[name] / abs(constant(coefficient))).lower()
                allowed[entry] = tolerance.min(allowed.get(entry, tolerance))
        rho_out = method.second_moment(self.source, self.point.q + self.point.v, allowed["rho_out"])
        seen = method.observe(self.source, self.point, Tolerances(*(allowed.get(name) for name in _ENTRIES[:3])))
        entries = dict(zip(_ENTRIES, (seen.information, seen.mmse, seen.fisher, rho_out), strict=True))
        return {name: combination.ball(entries) for name, combination in self.reported.items()}

    def _float_balls(self) -> Balls:
        return self._compute(method_named("float"), dict.fromkeys(self.reported, arb(10) ** -self.digits))

    def _guesses(self) -> Mapping[str, arb | None]:
        """Rough sizes. They only set the tolerances, so they need no proof and may be missing."""
        try:
            return self._float_balls()
        except Exception:  # whatever stops the floats must not stop a proof
            return dict.fromkeys(self.reported)

    def _closed_forms(self) -> dict[str, sp.Expr | None]:
        entries = exact_entries(lower(self.source), self.point.v, self.point.noise)
        if (rho_out := closed_second_moment(self.source, self.point.q + self.point.v)) is not None:
            entries["rho_out"] = rho_out
        return {name: combination.closed_form(entries) for name, combination in self.reported.items()}

    def result(self, method_name: str, time_budget: float | None) -> ScalarResult:
        method, grade = method_named(method_name), grade_of(method_name)
        closed_forms = self._closed_forms()

        def value(ball: arb, closed_form: sp.Expr | None) -> Value:
            if side := _infinite_side(ball):
                return Value._infinite(side, grade, self.digits)
            return Value._from_ball(ball, grade, self.digits, closed_form=as_label(closed_form))

        def package(balls: Balls) -> tuple[ScalarResult, dict[str, Value]]:
            values = {name: value(ball, closed_forms[name]) for name, ball in balls.items()}
            return ScalarResult(**values), values

        with runtime.time_budget(time_budget), working_precision(bits_for(self.digits)):
            if method_name == "float":
                return package(self._float_balls())[0]
            return refine(lambda allowed: self._compute(method, allowed), package, self._guesses(), self.digits)


def as_label(closed_form: sp.Expr | None) -> str | None:
    """Text that the formula language reads back."""
    return None if closed_form is None else as_text(sp.S(closed_form).rewrite(Normal, sp.exp))


def as_non_negative(given: Any, name: str) -> sp.Expr:
    number = as_number(given, name)
    if sign(number) < 0:
        raise InputError(f"{name} must not be negative, but it is {float(number):g}.")
    return number


def bound_channel(channel: Any, rho: sp.Expr, parameters: Mapping[Any, Any] | None, power: int = 2) -> Channel:
    """The channel with its parameters set, checked for use at variance `rho`."""
    channel, values = Channel(channel), as_values(parameters)
    check_known(values, channel.parameters)
    check_all_set(channel.parameters - values.keys())
    channel = channel._bound(values)
    check_channel(channel, rho, power)
    return channel


def _overlap(q: Any, rho: Any) -> tuple[sp.Expr, sp.Expr]:
    q, rho = as_non_negative(q, "q"), as_non_negative(rho, "rho")
    if sign(rho) == 0:
        raise InputError("rho must be positive.")
    side = sign(rho - q)
    if side < 0:
        raise InputError(f"q must not exceed rho, but q = {q} and rho = {rho}.")
    return q if sign(q) else sp.S.Zero, rho - q if side else sp.S.Zero


def _refuse_counts(channel: Channel) -> None:
    if lower(channel).poisson_rate is not None:
        raise InputError("Poisson counts can only be an output, with no noise added.")


def psi_prior(
    prior: Any,
    r: Any,
    *,
    digits: int = 15,
    method: str = "certified",
    parameters: Mapping[Any, Any] | None = None,
    time_budget: float | None = None,
) -> ScalarResult:
    """ψ(r), the free entropy of a prior observed as Y = √r·X + Z.

    >>> psi_prior("rademacher", r=1).psi.contains("0.163169179653168387995195")
    True
    """
    prior, values, r = as_prior(prior), as_values(parameters), as_non_negative(r, "r")
    check_known(values, prior.free_symbols)
    check_all_set(prior.free_symbols - values.keys())
    point = Point(sp.S.Zero, sp.S.Zero, 1 / r if sign(r) else sp.oo)
    return _Request(prior._bound(values), point, _gaussian_channel(r), as_digits(digits)).result(method, time_budget)


def psi_hidden(
    channel: Any,
    q: Any,
    r: Any,
    rho: Any,
    *,
    digits: int = 15,
    method: str = "certified",
    parameters: Mapping[Any, Any] | None = None,
    time_budget: float | None = None,
) -> ScalarResult:
    """Ψ(q, r; ρ), the free entropy of a hidden layer whose output is observed as Y = √r·X + Z.

    >>> psi_hidden("relu", q="1/2", r=2, rho=1, digits=8).psi.contains("0.348018558972588")
    True
    """
    (q, v), r = _overlap(q, rho), as_non_negative(r, "r")
    channel = bound_channel(channel, q + v, parameters)
    _refuse_counts(channel)
    reported = _gaussian_channel(r) | {"dpsi_dq": _entry("fisher", sp.S.Half)}
    point = Point(q, v, 1 / r if sign(r) else sp.oo)
    return _Request(channel, point, reported, as_digits(digits)).result(method, time_budget)


def psi_output(
    channel: Any,
    q: Any,
    rho: Any,
    noise: Any = 0,
    *,
    digits: int = 15,
    method: str = "certified",
    parameters: Mapping[Any, Any] | None = None,
    time_budget: float | None = None,
) -> ScalarResult:
    """Ψ_out(q; ρ) = −H(Y|V), for an output Y = X + √noise·Z.

    >>> psi_output("sign(z)", q="1/2", rho=1, noise=0).psi.contains("-1/2")
    True
    """
    (q, v), noise = _overlap(q, rho), as_non_negative(noise, "noise")
    channel = bound_channel(channel, q + v, parameters)
    reported = {"psi": _entry("information", -sp.S.One), "dpsi_dq": _entry("fisher", sp.S.Half)}
    reported["rho_out"] = _entry("rho_out")
    if sign(noise):
        _refuse_counts(channel)
        reported["psi"] = _Combination({"information": -sp.S.One}, -sp.log(2 * sp.pi * sp.E * noise) / 2)
        reported |= {"mmse": _entry("mmse"), "mutual_information": _entry("information")}
    point = Point(q, v, noise if sign(noise) else sp.S.Zero)
    return _Request(channel, point, reported, as_digits(digits)).result(method, time_budget)
