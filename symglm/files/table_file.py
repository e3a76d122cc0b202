"""Reads a table of results: delimited text, JSON, or the LaTeX that `table` writes."""

import csv
import io
import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from symglm import limits
from symglm.errors import InputError
from symglm.files.delimited import TOO_MANY_ROWS, read_delimited
from symglm.files.heading import is_ours, read_heading
from symglm.files.numerals import Number, decimal_marks, read_number
from symglm.files.paths import as_path

RADIUS = "_radius"
_SYNONYMS = {"ρ": "rho", "ψ": "psi", "δ": "noise", "delta": "noise", "mi": "mutual_information"}
_HEADING_LINES = 1000
# Room for a comment and an empty line beside each row.
_LINES = 3 * limits.GRID_POINTS + _HEADING_LINES
# Room for a value with its radius in each column.
_OBJECTS = 10 * limits.GRID_POINTS
_NOT_BLANK = re.compile(r"\S")

Cells = tuple[str, Sequence[tuple[str, str]]]
"""Where a row is, in words, and its titles with their cells."""


@dataclass(frozen=True)
class TableRow:
    where: str
    numbers: dict[str, Number]


@dataclass(frozen=True)
class TableFile:
    """`specification` is None unless symglm wrote the file as a table."""

    text: str
    document: Any
    specification: dict[str, Any] | None

    @staticmethod
    def at(path: Any) -> "TableFile":
        text = text_of(path)
        if not re.match(r"\s*(\{\s*\"|\[\s*[{\]])", text):
            return TableFile(text, None, read_heading(text.split("\n", _HEADING_LINES)[:_HEADING_LINES]))
        document = json_document(text)
        is_table = isinstance(document, dict) and is_ours(document)
        return TableFile(text, document, document.get("specification", {}) if is_table else None)

    def rows(self, names: Collection[str]) -> tuple[list[TableRow], list[str]]:
        """The columns with these names, and notes on what was left out."""
        found, notes = self._cells(names)
        if len(found) > limits.GRID_POINTS:
            raise InputError(TOO_MANY_ROWS)
        titles = dict.fromkeys(title for _, cells in found for title, _ in cells)
        meanings = {title: name for title in titles if (name := _meaning(title, names))}
        if self.specification is None and (ignored := [f"{t:.30}" for t in titles if t and t not in meanings]):
            notes.append(f"Columns not checked: {', '.join(ignored[:12])}{', …' * (len(ignored) > 12)}.")
        marks = decimal_marks(cell for _, cells in found for title, cell in cells if title in meanings)
        return [_row(where, cells, meanings, marks) for where, cells in found], notes

    def _cells(self, names: Collection[str]) -> tuple[list[Cells], list[str]]:
        def is_known(title: str) -> bool:
            return _meaning(title, names) is not None

        if self.document is not None:
            return list(_json_cells(self.document, is_known)), []
        if self.text.count("\n") > _LINES:
            raise InputError(f"{TOO_MANY_ROWS} With comments and empty lines, it may have {_LINES} lines.")
        lines = io.StringIO(self.text).readlines()
        if self.specification is not None and self.text.startswith("%"):
            return list(_latex_cells(lines)), []
        try:
            found = read_delimited(lines, is_known)
        except csv.Error as error:
            raise InputError(f"This is not a table: {error}.") from None
        if found is None:
            known = ", ".join(name for name in names if not name.endswith(RADIUS))
            raise InputError(f"There is no header. A line above the numbers must name the columns, from: {known}.")
        titles, rows, comments = found
        notes = [f"Comments that hold numbers are not checked: line {', '.join(map(str, comments))}."] * bool(comments)
        return [(f"line {line}", list(zip(titles, cells, strict=False))) for line, cells in rows], notes


def json_document(text: str) -> Any:
    """JSON with its numbers as text. Several values, as in JSON Lines, make a list."""
    if text.count("{") > _OBJECTS:
        raise InputError(f"{TOO_MANY_ROWS} In JSON it may have {_OBJECTS} objects.")
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
    values, end = list[Any](), 0
    try:
        while (start := _NOT_BLANK.search(text, end)) and len(values) <= limits.GRID_POINTS:
            value, end = decoder.raw_decode(text, start.start())
            values.append(value)
    except (ValueError, RecursionError) as error:
        raise InputError(f"This is not valid JSON: {error}.") from None
    if len(values) > limits.GRID_POINTS:
        raise InputError(TOO_MANY_ROWS)
    return values[0] if len(values) == 1 else values


def text_of(path: Any) -> str:
    try:
        # A title in another encoding does no harm, and a spoilt number is refused.
        with as_path(path, "a table").open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(limits.TABLE_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the file: {error.strerror}.") from None
    if len(text) > limits.TABLE_FILE_BYTES:
        raise InputError(f"A table is limited to {limits.TABLE_FILE_BYTES} characters.")
    if "\0" in text:
        raise InputError("The file is not UTF-8 text. Save it as CSV with the UTF-8 encoding.")
    return text


def _meaning(title: str, names: Collection[str]) -> str | None:
    def folded(name: str) -> str:
        return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")

    if title in names:
        return title
    # A sign or a factor, as in -psi, makes another quantity.
    if not re.fullmatch(r"['\"]?\w[\w\s/-]*['\":]?", title):
        return None
    wanted = (folded(title), _SYNONYMS.get(folded(title)))
    return next((name for spelling in wanted for name in names if folded(name) == spelling), None)


def _row(where: str, cells: Sequence[tuple[str, str]], meanings: dict[str, str], marks: set[str]) -> TableRow:
    numbers: dict[str, Number] = {}
    for title, cell in cells:
        if (name := meanings.get(title)) in numbers:
            raise InputError(f"Two columns stand for {name}. Rename or remove one.")
        if name is not None:
            numbers[name] = read_number(cell, marks, f"In {where}, column {title}")
    return TableRow(where, numbers)


def _rows_of_columns(columns: dict[str, Any]) -> list[dict[str, Any]]:
    """A column is a list, or as pandas writes it a table by the labels of the rows."""
    rows: dict[str, dict[str, Any]] = {}
    for title, column in columns.items():
        if len(column) > limits.GRID_POINTS:
            raise InputError(TOO_MANY_ROWS)
        for label, cell in column.items() if isinstance(column, dict) else enumerate(column):
            rows.setdefault(str(label), {})[title] = cell
    return list(rows.values())


def _json_cells(document: Any, is_known: Callable[[str], bool]) -> Iterator[Cells]:
    rows = document.get("rows") if isinstance(document, dict) else document
    if rows is None:
        has_columns = all(isinstance(column, list | dict) for column in document.values())
        rows = _rows_of_columns(document) if has_columns else [document]
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise InputError('A JSON table is a list of rows such as {"r": 1, "psi": 0.16}, or columns: {"r": [1, 2], …}.')
    if len(rows) > limits.GRID_POINTS:
        raise InputError(TOO_MANY_ROWS)
    # A value that other rows have and this one lacks is as good as NaN.
    titles = dict.fromkeys(filter(is_known, dict.fromkeys(title for row in rows for title in row)))
    for number, row in enumerate(rows, 1):
        cells = []
        for title, entry in (titles | row).items():
            parts = {"": entry.get("value"), RADIUS: entry.get("radius")} if isinstance(entry, dict) else {"": entry}
            cells += [(title + ending, str(part)) for ending, part in parts.items()]
        yield f"row {number}", cells


def _latex_cells(lines: Sequence[str]) -> Iterator[Cells]:
    """In each tabular, a comment names the columns, and the printed titles follow it."""
    titles, titles_line = list[str](), 0
    for number, (before, line) in enumerate(zip(["", *lines], lines, strict=False), 1):
        if line.startswith("% ") and before.startswith("\\hline") and "&" in line:
            titles, titles_line = [title.strip() for title in line[1:].split("&")], number + 1
        elif re.match(r"[^%]*(&|\\\\\s*$)", line) and number != titles_line:
            plain = re.sub(r"\\cdot 10\^\{(.*?)\}", r"e\1", line).replace("\\infty", "inf")
            cells = [re.sub(r"[$*\\]", "", cell.replace("\\pm", "±")).split("±") for cell in plain.split("&")]
            if len(cells) != len(titles):
                raise InputError(f"Line {number} has {len(cells)} cells, but its table has {len(titles)} columns.")
            pairs = zip(titles, cells, strict=True)
            yield (
                f"line {number}",
                [(t + e, part) for t, parts in pairs for e, part in zip(("", RADIUS), parts, strict=False)],
            )
