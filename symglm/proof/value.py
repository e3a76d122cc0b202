"""A number with its radius and its grade."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context, Decimal
from fractions import Fraction
from typing import Any, Literal

import mpmath
import numpy as np
from flint import arb
from mpmath.libmp import from_man_exp, from_rational, round_ceiling, to_rational

from symglm import limits
from symglm.errors import AccuracyError, InputError
from symglm.formula.exact import compare
from symglm.formula.meaning import meaning
from symglm.formula.parser import Source, plain_number
from symglm.formula.points import constant
from symglm.formula.precision import from_fraction, to_fraction, widened, working_precision
from symglm.formula.tape import Node, node
from symglm.formula.terms import call
from symglm.proof.arithmetic import BallArithmetic

Grade = Literal["certified", "estimated"]

_GUARD_DIGITS = 2
# Ball arithmetic reaches exponents whose decimal form would fill the memory.
_SMALLEST = arb(2) ** -100_000


def _exactly(number: mpmath.mpf) -> Fraction:
    return Fraction(*map(int, to_rational(number._mpf_)))


def _rounded_up(number: Fraction) -> mpmath.mpf:
    return mpmath.mp.make_mpf(from_rational(number.numerator, number.denominator, 32, round_ceiling))


def _decimal(number: Fraction, context: Context) -> Decimal:
    return context.divide(Decimal(number.numerator), Decimal(number.denominator))


def _text(number: Decimal) -> str:
    return "0" if not number else format(number, "f" if -5 <= number.adjusted() < 16 else "e").replace("e+", "e")


def _as_node(number: Any) -> Node:
    """From a number, from text, or from the text of a SymPy constant, in which E is Euler's number."""
    if (typed := plain_number(number)) is None:
        source = Source(str(number))
        typed = source.formula(source.tree).with_values({} if isinstance(number, str) else {"E": call("exp", 1)})
    if typed.free_symbols:
        raise InputError(f"The number must be a number, not {number!r:.40}.")
    return meaning(typed)


def _ends(number: Any) -> tuple[Any, Any] | None:
    """The least and the greatest that a value or a plain number may be, as fractions or floats that are not finite."""
    if isinstance(number, Value) and number._is_finite:
        return _exactly(number.mid) - _exactly(number.radius), _exactly(number.mid) + _exactly(number.radius)
    if isinstance(number, Value) and number.radius:
        return -math.inf, math.inf
    if isinstance(number, Value | float | mpmath.mpf) and not mpmath.isfinite(point := getattr(number, "mid", number)):
        return float(point), float(point)
    if hasattr(number, "_mpf_") and not callable(number):
        return _exactly(number), _exactly(number)
    if (typed := plain_number(number)) is None or meaning(typed).op != "number":
        return None
    # A float may mean the decimal that it prints as, or its binary value.
    binary = [Fraction(*number.as_integer_ratio())] if isinstance(number, float | np.floating) else []
    return min(readings := [meaning(typed).data, *binary]), max(readings)


def _operand(number: Any) -> arb:
    low, high = (arb(end) if isinstance(end, float) else constant(node(end)) for end in _ends(number) or ())
    return low if low == high else low.union(high)


def allowed_radius(size: Any, digits: int) -> Any:
    """The radius that `digits` digits allow around a number of this size, a Fraction or a float."""
    unit = Fraction(1, 10**digits)
    return unit * max(abs(size), unit)


@dataclass(frozen=True, repr=False)
class Value(BallArithmetic):
    """A real number within `radius` of `mid`: provably if `grade` is "certified", else by estimate.

    `reason` says why a value that was asked to be certified is not. `closed_form` is set if it is known.
    """

    mid: mpmath.mpf
    radius: mpmath.mpf
    grade: Grade
    digits: int = 15
    closed_form: str | None = None
    reason: str | None = None

    @staticmethod
    def _from_json(entry: dict[str, Any], digits: int) -> "Value":
        """Reads back what `to_json` wrote, as when a row comes from a worker or a journal."""
        with working_precision(4 * digits + 64):
            mid, radius = (
                arb(float(text)) if "inf" in text else from_fraction(Fraction(text))
                for text in (entry["value"], entry["radius"])
            )
            ball = mid if infinite_side(mid) else widened(mid, radius)
            notes = {name: entry.get(name) for name in ("closed_form", "reason")}
            return replace(estimated(ball, digits, **notes), grade=entry["grade"])

    def _ball(self) -> arb:
        if not self._is_finite:
            return arb.nan()
        return widened(from_fraction(_exactly(self.mid)), from_fraction(_exactly(self.radius)))

    def _estimated(self, reason: str) -> "Value":
        return replace(self, grade="estimated", reason=reason)

    @property
    def _is_finite(self) -> bool:
        return bool(mpmath.isfinite(self.mid) and mpmath.isfinite(self.radius))

    def __float__(self) -> float:
        return float(_exactly(self.mid)) if self._is_finite and abs(self.mid) < 1e308 else float(self.mid)

    def __round__(self, places: int | None = None) -> Any:
        return round(float(self), places)

    def __int__(self) -> int:
        return int(float(self))

    def _computed(self, function: Callable[..., arb], *operands: Any) -> Any:
        if None in map(_ends, operands):
            return NotImplemented
        values = [each for each in operands if isinstance(each, Value)]
        digits, doubts = max(each.digits for each in values), [each for each in values if each.grade != "certified"]
        with working_precision(8 * digits + 128):
            ball = function(*(balls := list(map(_operand, operands))))
            if function is arb.sqrt and not ball.is_finite() and balls[0].is_finite() and not balls[0] < 0:
                return estimated(
                    balls[0].upper().sqrt().union(0), digits, reason="the number under the root may be negative"
                )
            if not (infinite_side(ball) or abs(ball) < 1 / _SMALLEST):
                raise AccuracyError(f"With {', '.join(map(str, operands))}, this has no known real value.")
            return replace(estimated(ball, digits), grade=(doubts or values)[0].grade)

    def _compared(self, relation: Callable[..., bool], *operands: Any) -> Any:
        left, right = map(_ends, operands)
        if left is None or right is None:
            return NotImplemented
        if (answer := relation(left[0], right[1])) == relation(left[1], right[0]):
            return answer
        if operands[0] is operands[1]:
            return relation(0, 0)
        raise AccuracyError("{} and {} overlap, so their order is not known. Compare floats.".format(*operands))

    def contains(self, number: Any) -> bool:
        """Whether an exact number (text, int, float, Fraction, mpmath or SymPy) or a whole Value lies inside."""
        if isinstance(number, Value):
            if not number._is_finite:
                return bool(mpmath.isinf(self.radius) or (self.mid, self.radius) == (number.mid, number.radius))
            centre, reach = _exactly(number.mid), _exactly(number.radius)
            return self.contains(centre - reach) and self.contains(centre + reach)
        if isinstance(number, float | mpmath.mpf) and not mpmath.isfinite(number):
            return bool(self.mid == number)
        point = _as_node(number)
        if not self._is_finite:
            return bool(mpmath.isinf(self.radius))
        mid, radius = _exactly(self.mid), _exactly(self.radius)
        return compare(node(mid - radius), point) <= 0 <= compare(node(mid + radius), point)

    def _printed(self) -> tuple[Decimal, Decimal]:
        """The decimal value, and a decimal radius that also covers the rounding of that value."""
        mid, radius = _exactly(self.mid), _exactly(self.radius)
        shown = self.digits + _GUARD_DIGITS
        if radius and mid:
            ratio = abs(mid) / radius
            known = (ratio.numerator.bit_length() - ratio.denominator.bit_length()) * math.log10(2)
            shown = min(shown, math.ceil(known) + _GUARD_DIGITS + 1)
        value = _decimal(mid, Context(prec=max(shown, 2))) if abs(mid) > radius / 100 else Decimal(0)
        return value, _decimal(radius + abs(Fraction(value) - mid), Context(prec=2, rounding=ROUND_CEILING))

    @property
    def _is_accurate(self) -> bool:
        """Whether the value, as printed, has the digits that were asked for."""
        if not self._is_finite:
            return bool(self.radius == 0)
        value, radius = self._printed()
        return bool(Fraction(radius) <= allowed_radius(Fraction(value), self.digits))

    def to_json(self) -> dict[str, str]:
        if self._is_finite:
            value, radius = self._printed()
            texts = _text(value), f"{radius.normalize(Context()):e}".replace("e+", "e") if radius else "0"
        else:
            texts = str(float(self.mid)), "inf" if self.radius else "0"
        notes = {"closed_form": self.closed_form, "reason": self.reason}
        return {"value": texts[0], "radius": texts[1], "grade": self.grade} | {k: v for k, v in notes.items() if v}

    def __str__(self) -> str:
        fields = self.to_json()
        radius = "" if fields["radius"] == "0" else f" ± {fields['radius']}"
        return f"{fields['value']}{radius} ({self.grade}{f': {self.reason}' if self.reason else ''})"

    def __repr__(self) -> str:
        return f"<Value {self}>"

    def __format__(self, specification: str) -> str:
        if not specification:
            return str(self)
        return format(self._printed()[0] if self._is_finite else float(self), specification)


def infinite_side(ball: arb) -> int:
    """+1 or −1 if the ball is exactly that infinity, else 0."""
    return (ball == arb.pos_inf()) - (ball == arb.neg_inf())


def check_size(ball: arb) -> None:
    if ball.is_finite() and ball.abs_upper() > arb(10) ** limits.RESULT_EXPONENT:
        raise AccuracyError(f"Results are limited to a size of 1e{limits.RESULT_EXPONENT}. Scale the formula down.")


def estimated(ball: arb, digits: int, **notes: str | None) -> Value:
    if side := infinite_side(ball):
        return Value(side * mpmath.inf, mpmath.mpf(0), "estimated", digits, reason=notes.get("reason"))
    if not ball.is_finite():
        return Value(mpmath.mpf(0), mpmath.inf, "estimated", digits, **notes)
    check_size(ball)
    if not ball.is_zero() and abs(ball) < _SMALLEST:
        ball = arb(0, _SMALLEST)
    mid = mpmath.mp.make_mpf(from_man_exp(*map(int, ball.mid().man_exp())))
    radius = ball.rad() if ball.is_exact() else max(ball.rad(), _SMALLEST)
    return Value(mid, _rounded_up(to_fraction(radius)), "estimated", digits, **notes)
