"""One row of a reference table."""

from collections.abc import Sequence
from decimal import Context, Decimal
from fractions import Fraction

from symglm import limits
from symglm.batch.runner import Record
from symglm.batch.subject import Subject
from symglm.errors import AccuracyError
from symglm.inputs.axes import Place, decimal_text
from symglm.proof.value import allowed_radius

_GUARD_DIGITS = 2


def rounded(value: Record, digits: int) -> Record:
    """The value to `digits` + 1 digits, or to fewer if fewer are known, with 0.6 of the last place as its radius.

    The rounding is at most half of that place, and the old radius at most a tenth. So the bytes of a table do not
    depend on how far a method happened to overshoot its goal.
    """
    mid, radius = Decimal(value["value"]), Decimal(value["radius"])
    if not (mid.is_finite() and radius.is_finite() and (mid or radius)):
        return value
    places = [Context(prec=digits + 1).plus(mid).adjusted() - digits] if mid else []
    if radius:
        places.append(radius.adjusted() + (1 if radius == Decimal(f"1e{radius.adjusted()}") else 2))
    mid = mid.quantize(Decimal(f"1e{max(places)}"), context=Context(prec=digits + 3))
    return value | {"value": decimal_text(mid), "radius": f"6e{max(places) - 1}"}


def _is_accurate(value: Record, digits: int) -> bool:
    if "inf" in value["value"] + value["radius"]:
        return bool(value["radius"] == "0")
    return bool(Fraction(value["radius"]) <= allowed_radius(Fraction(value["value"]), digits))


def _overlap(one: Record, other: Record) -> bool:
    if "inf" in one["value"] + other["value"]:
        return bool(one["value"] == other["value"])
    gap = abs(Fraction(one["value"]) - Fraction(other["value"]))
    return "inf" in (one["radius"], other["radius"]) or gap <= Fraction(one["radius"]) + Fraction(other["radius"])


def _confirmed(row: Record, subject: Subject, place: Place, digits: int) -> Record:
    try:
        second = subject.values(place, digits, "mpmath", list(row))
    except AccuracyError as error:
        raise type(error)(f"Not confirmed by mpmath: {error}", row | {"confirmed": False}) from None
    disputed = [name for name in row if not _overlap(row[name], second[name])]
    if disputed:
        doubted = {name: row[name] | {"grade": "estimated", "reason": "mpmath disagrees"} for name in disputed}
        message = ", ".join(f"{name} = {second[name]['value']}" for name in disputed)
        raise AccuracyError(f"The mpmath method disagrees: {message}.", row | doubted | {"confirmed": False})
    return row | {"confirmed": True}


def table_row(
    subject: Subject, columns: Sequence[str], digits: int, method: str, confirm: bool, place: Place
) -> Record:
    try:
        found, shortfall = subject.values(place, min(digits + _GUARD_DIGITS, limits.DIGITS), method, columns), None
    except AccuracyError as error:
        found, shortfall = error.result or {}, error
    row = {name: rounded(value, digits) for name, value in found.items()}
    # Missing the guard digits does no harm.
    if shortfall and not (row and all(_is_accurate(value, digits) for value in row.values())):
        raise type(shortfall)(str(shortfall), row)
    return _confirmed(row, subject, place, digits) if confirm else row
