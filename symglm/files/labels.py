"""Tells the labels of a matrix in text from its numbers, and refuses to guess."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from symglm.errors import InputError
from symglm.files.delimited import Row
from symglm.files.numerals import is_absent, is_numeral, read_number

LABELS = ("none", "first_row", "first_column", "both")
# So many rows show whether a column counts. The rest need not be held in memory.
_SAMPLE_ROWS = 30
_WORD = re.compile(r"(?!(true|false|pi)$)[^\W\d][\w .:/-]*", re.IGNORECASE)


def check_labels(labels: Any) -> None:
    if labels is not None and not (isinstance(labels, str) and labels in LABELS):
        raise InputError(f"labels is one of {', '.join(LABELS)}, not {labels!r:.40}.")


def _are_words(cells: Sequence[str]) -> bool:
    return all(_WORD.fullmatch(cell) and not is_numeral(cell) and not is_absent(cell) for cell in cells)


def _counts(cells: Sequence[str]) -> bool:
    with suppress(InputError):
        start = read_number(cells[0], set(), "")
        return start in (0, 1) and all(read_number(cell, set(), "") == start + k for k, cell in enumerate(cells))
    return False


def _may_be_labels(edge: Sequence[str], inward: Sequence[str]) -> bool:
    """`inward` are the cells that follow the first. pandas writes a lone label as 0, and a number as 0.0."""
    if len(edge) == 1 and (edge[0] != "0" or any(map(str.isdecimal, inward))):
        return False
    return bool(inward) and _counts(edge)


def _evident(top: list[str], body: list[list[str]]) -> tuple[bool, bool]:
    """Whether the first row, and the first column, are labels beyond doubt."""
    side = [cells[0] for cells in body]
    if not top[0] and (_are_words(top[1:]) or _counts(top[1:])):
        return True, True
    # R leaves out the corner, and spaces hide an empty one. But a title above 0,5 and 1,5 would look the same.
    lacks_corner = len(top) == len(body[0]) - 1 and (len(top) > 1 or any("." in cells[-1] for cells in body))
    if lacks_corner and (_are_words(top) or _counts(top)) and (_are_words(side) or _counts(side)):
        return True, True
    return _are_words(top), len(body[0]) > 1 and _are_words([top[0], *side])


def _refuse_doubt(top: list[str], body: list[list[str]], in_row: bool, in_column: bool) -> None:
    rows = body if in_row else [top, *body]
    side = [cells[0] for cells in rows]
    is_named = len(top) > 1 and _are_words(top[:1])  # The corner may name the first column.
    row = not in_row and _may_be_labels(top[is_named:], [cells[-1] for cells in body])
    column = not in_column and _may_be_labels(side[is_named and not in_row :] or side, rows[-1][1:])
    if row or column:
        edges = " and ".join(["first row"] * row + ["first column"] * column)
        key = LABELS[(row or in_row) + 2 * (column or in_column)]
        raise InputError(
            f"The {edges} count{'s' * (row != column)} from 0 or 1, as the labels that pandas and R write do, which "
            f'is ambiguous. Add labels = "{key}" to the weights if these are labels, or labels = "none" if they are '
            "numbers. For snapshots, use --labels."
        )


def unlabelled(rows: Iterator[Row], labels: str | None) -> Iterator[Row]:
    """The rows without their labels. `labels` settles what the cells alone do not."""
    if not (head := list(islice(rows, _SAMPLE_ROWS))):
        return
    top, *body = (cells for _, cells in head)
    in_row, in_column = _evident(top, body) if body else (False, False)
    if labels is None:
        _refuse_doubt(top, body, in_row, in_column)
    in_row, in_column = in_row or labels in ("first_row", "both"), in_column or labels in ("first_column", "both")
    if in_row and body and len(top) not in (len(body[0]), len(body[0]) - bool(in_column and top[0])):
        raise InputError(
            f"Line {head[0][0]} has {len(top)} labels, but line {head[1][0]} has {len(body[0])} cells that are not "
            "empty. If it is a title, start it with #."
        )
    for number, cells in chain(head[in_row:], rows):
        yield number, cells[in_column:]
