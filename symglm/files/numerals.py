"""Numbers as other programs and people write them, in tables and in matrices."""

import re
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction

from symglm import limits
from symglm.errors import InputError

Number = Fraction | float
"""Exact, or a float that is infinite or NaN."""

_NUMERAL = re.compile(
    r"(?P<sign>[+-]?)(?P<digits>[0-9][0-9.,]*|[.,][0-9]+)"
    r"(?:``?(?:-?[0-9]+\.?[0-9]*)?)?"  # Mathematica's mark of precision.
    # Fortran writes D or Q for E, and no letter before an exponent of three digits; Julia f, Mathematica *^.
    r"(?:(?:[edqf]|\*\^|(?=[+-][0-9]{3}$)) ?(?P<exponent>[+-]?[0-9]+)|/(?P<denominator>[0-9]+))?"
)
_MISSING = re.compile(r"|[+-]?nan(\W.*|[qs0-9]*)|n/?a|#[a-z/0]+[!?]?|null|none|missing|\*+|-+")
_INFINITE = re.compile(r"[+-]?(inf|infinity|∞)")
_WRAPPED = re.compile(r"np\.float[0-9]+\((.*)\)")
_SPACED_THOUSANDS = re.compile(r"(?<=[0-9])[\s'’_](?=[0-9]{3}(?![0-9]))")
_EITHER = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_LARGEST_EXPONENT = 100_000


def _tidy(cell: str) -> str:
    text = cell.strip().strip("\"'").strip().lower().replace("−", "-")
    return _SPACED_THOUSANDS.sub("", wrapped[1] if (wrapped := _WRAPPED.fullmatch(text)) else text)


def is_numeral(cell: str) -> bool:
    text = _tidy(cell)
    return bool(_NUMERAL.fullmatch(text) or _INFINITE.fullmatch(text) or text.lstrip("+-") == "nan")


def is_absent(cell: str) -> bool:
    """Whether the cell says that there is no number, as NA does. An empty cell or a rule says nothing."""
    return bool(cell.strip("- ") and _MISSING.fullmatch(_tidy(cell)))


def _evident_mark(numeral: re.Match[str]) -> str | None:
    """The decimal mark, if this numeral alone shows it."""
    digits = numeral["digits"]
    marks = re.findall("[.,]", digits)
    if not marks or (_EITHER.fullmatch(digits) and not numeral["exponent"]):
        return None
    return marks[-1] if marks.count(marks[-1]) == 1 else {".": ",", ",": "."}[marks[-1]]


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that a file shows beyond doubt."""
    numerals = (_NUMERAL.fullmatch(_tidy(cell)) for cell in cells)
    return {mark for numeral in numerals if numeral and (mark := _evident_mark(numeral))}


def _plain_digits(numeral: re.Match[str], marks: set[str]) -> str | None:
    digits, mark = numeral["digits"], _evident_mark(numeral)
    if mark is None:
        mark = "," if "," in digits else "."
        if mark in digits and (marks or {"."}) != {mark}:
            raise InputError(
                f"{digits} could mean {digits.replace(mark, '')} or {digits.replace(',', '.')}. "
                "Use one decimal mark throughout, best a point, and no thousands separator."
            )
    whole, _, fraction = digits.partition(mark)
    if not re.fullmatch(r"[0-9]*|[1-9][0-9]{0,2}([.,][0-9]{3})+", whole) or not (fraction or "0").isdecimal():
        return None
    return f"{re.sub('[.,]', '', whole) or 0}.{fraction}".rstrip(".")


def read_number(cell: str, marks: set[str], where: str) -> Number:
    """An empty cell is NaN, since that is how pandas writes one. `marks` is from `decimal_marks`."""
    try:
        return _number(cell, marks)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _number(cell: str, marks: set[str]) -> Number:
    text = _tidy(cell)
    if _MISSING.fullmatch(text):
        return float("nan")
    if _INFINITE.fullmatch(text):
        return float("-inf" if text[0] == "-" else "inf")
    if len(text) > 2 * limits.NUMBER_DIGITS:
        raise InputError(f"a number in a table is limited to {2 * limits.NUMBER_DIGITS} characters.")
    numeral = _NUMERAL.fullmatch(text)
    if numeral is None or (digits := _plain_digits(numeral, marks)) is None or not int(numeral["denominator"] or 1):
        raise InputError(f"{cell.strip()!r:.60} is not a number.")
    if abs(exponent := int(numeral["exponent"] or 0)) > _LARGEST_EXPONENT:
        raise InputError(f"exponents in a table are limited to {_LARGEST_EXPONENT}.")
    return Fraction(Decimal(f"{numeral['sign']}{digits}e{exponent}")) / int(numeral["denominator"] or 1)
