"""What `check` returns."""

import math
from dataclasses import dataclass
from decimal import Context, Decimal
from fractions import Fraction
from itertools import groupby
from typing import Any

from symglm.batch.runner import Record
from symglm.batch.verdicts import as_fraction, log10, scientific
from symglm.files.numerals import Number
from symglm.files.text import aligned

_WORST, _SHOWN_ROWS = 5, 200
_VERDICTS = {True: "pass", False: "fail", None: "undecided"}


def number_text(number: Number) -> str:
    """As a float prints, if a float holds it; in full if it is a decimal of moderate length."""
    if isinstance(number, float) or (number and abs(log10(abs(number))) > 300):
        return scientific(number, 17)
    decimal = Context(prec=60).divide(Decimal(number.numerator), Decimal(number.denominator))
    if number == Fraction(float(number)) or Fraction(repr(float(number))) == number or decimal != number:
        return repr(float(number)).removesuffix(".0").replace("e-0", "e-")
    return str(decimal).replace("E", "e")


def correct_digits(number: Number, reference: Record | None) -> tuple[float, bool]:
    """A lower bound on −log₁₀ of the relative error, and whether only the reference's own radius limits it.

    Where the reference may be zero, the error is absolute.
    """
    if reference is None or reference["radius"] == "inf":
        return 0.0, True
    mid, radius = as_fraction(reference["value"]), Fraction(reference["radius"])
    if isinstance(mid, float) or isinstance(number, float):
        return math.inf if mid == number else 0.0, False
    gap, size = abs(number - mid), abs(mid) - radius if abs(mid) > radius else Fraction(1)
    if abs(mid) <= radius < gap / 2 and radius:
        return 0.0, False
    digits = max(log10(size / (gap + radius)), 0.0) if gap + radius else math.inf
    return math.floor(10 * digits) / 10 if math.isfinite(digits) else digits, bool(radius) and gap <= 2 * radius


@dataclass(frozen=True)
class Entry:
    """One number of the table. `passed` is None if no reference could decide it."""

    row: int
    where: str
    point: tuple[tuple[str, str], ...]
    column: str
    value: str
    reference: tuple[tuple[str, str], ...]
    digits: float
    is_limited: bool
    passed: bool | None

    @property
    def digits_text(self) -> str:
        if not self.reference:
            return "?"
        return "exact" if math.isinf(self.digits) else f"{'≥' * self.is_limited}{self.digits:.1f}"

    def to_json(self) -> Record:
        return {
            "value": self.value,
            "reference": dict(self.reference) or None,
            "correct_digits": self.digits if math.isfinite(self.digits) else "inf",
            "verdict": _VERDICTS[self.passed],
        }


def _verdict(entries: tuple[Entry, ...]) -> bool | None:
    verdicts = {entry.passed for entry in entries}
    return False if False in verdicts else None if None in verdicts else True


@dataclass(frozen=True, repr=False)
class Check:
    """The outcome of a check. It is true only if every number passed."""

    _title: str
    _entries: tuple[Entry, ...]
    notes: tuple[str, ...]

    @property
    def verdict(self) -> str:
        """Either "pass", "fail", or "undecided" if nothing failed but some reference was out of reach."""
        return _VERDICTS[_verdict(self._entries)]

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    def __bool__(self) -> bool:
        return self.passed

    def _rows(self) -> list[tuple[Entry, ...]]:
        return [tuple(group) for _, group in groupby(self._entries, key=lambda entry: entry.row)]

    def _worst(self) -> list[Entry]:
        order = {False: 0, None: 1, True: 2}
        ranked = sorted(self._entries, key=lambda entry: (order[entry.passed], entry.is_limited, entry.digits))
        return [entry for entry in ranked if not (entry.passed and (entry.is_limited or math.isinf(entry.digits)))][
            :_WORST
        ]

    def to_json(self) -> dict[str, Any]:
        rows = [
            {
                "where": row[0].where,
                "point": dict(row[0].point),
                "verdict": _VERDICTS[_verdict(row)],
                "values": {entry.column: entry.to_json() for entry in row},
            }
            for row in self._rows()
        ]
        worst = [{"where": entry.where, "column": entry.column} | entry.to_json() for entry in self._worst()]
        return {"verdict": self.verdict, "passed": self.passed, "rows": rows, "worst": worst, "notes": list(self.notes)}

    def _digit_lines(self) -> list[str]:
        rows = self._rows()
        if len(rows) > _SHOWN_ROWS:
            rows = [row for row in rows if not _verdict(row)][:_SHOWN_ROWS]
        inputs = list(dict.fromkeys(name for entry in self._entries for name, _ in entry.point))
        columns = list(dict.fromkeys(entry.column for entry in self._entries))
        lines = [["", *inputs, *columns, ""]]
        for row in rows:
            cells = dict(row[0].point) | {entry.column: entry.digits_text for entry in row}
            remark = {True: "", False: "FAIL", None: "undecided"}[_verdict(row)]
            lines.append([row[0].where, *(cells.get(name, "") for name in inputs + columns), remark])
        left_out = len(self._rows()) - len(rows)
        return aligned(lines) * bool(rows) + [f"{left_out} rows are not listed; the JSON has all."] * bool(left_out)

    def __repr__(self) -> str:
        lines = [self._title, "", "Correct digits:", *self._digit_lines()]
        if worst := self._worst():
            table = [["", "column", "value", "reference", "digits"]]
            table += [[e.where, e.column, e.value, dict(e.reference).get("value", "?"), e.digits_text] for e in worst]
            lines += ["", "Worst:", *aligned(table)]
        total = len(self._entries)
        failed, undecided = (sum(entry.passed is kind for entry in self._entries) for kind in (False, None))
        summary = {
            "pass": f"Passed: {total} of {total} values agree.",
            "fail": f"Failed: {failed} of {total} values disagree." + f" {undecided} are undecided." * bool(undecided),
            "undecided": f"Undecided: {undecided} of {total} values could not be checked.",
        }
        return "\n".join([*lines, "", *self.notes, summary[self.verdict]])
