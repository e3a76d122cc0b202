"""Cuts delimited text into rows of cells, whatever separates them: under a header, or bare as a matrix is."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from symglm import limits
from symglm.errors import InputError
from symglm.files.numerals import is_absent, is_numeral

_SPACES = " "
_SEPARATORS = ("\t", ";", ",", "|", _SPACES)
# A spreadsheet's error is no comment. Nor is the banner of a Matrix Market file, whose rows are not the matrix's.
_NO_COMMENT = r"(?![A-Z/0]+[!?]|N/A|%?MatrixMarket)"
_COMMENT = re.compile(rf"\s*\"?([#%!]+{_NO_COMMENT}|//)")
# After the numbers. With no word behind it, % may mean per cent.
_REMARK = re.compile(rf"(#{_NO_COMMENT}|\s% ?[A-Za-z]).*")
# Commas beside spaces that separate, or a number such as 1,05 that no list would hold.
_DECIMAL_COMMA = re.compile(r"[^,\s]\s+[^,\s]|,0[0-9]")
MAYBE_DECIMAL_COMMAS = "Commas may be decimal marks here. Write 0.5, and use one kind of separator."
TOO_MANY_ROWS = f"A table is limited to {limits.GRID_POINTS} rows."
_HEADER_LINES, _NAMED_COMMENTS = 1000, 12
# A line that is empty or drawn across the table. A lone dash or a pair of quotes stands for a missing number.
_RULE = re.compile(r"(?:[\s|+:,;=_─-╿]|-{3,}+|(?<=[:|+])-++|-++(?=[:|+]))*+")

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Header:
    """A line of titles. `used` are the positions of the columns that have a meaning."""

    line: int
    titles: list[str]
    used: list[int]
    is_indented: bool


def _reader(lines: Sequence[str], separator: str) -> Any:
    if separator == _SPACES:
        lines = [" ".join(re.split(" #| % ?[A-Za-z]", line)[0].split()) for line in lines]
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(_reader([line], separator), [])]


def bare_cells(line: str) -> list[str]:
    """The cells of a line that has no header to show what separates them. A comment has none."""
    if _COMMENT.match(line) or line.startswith("sep="):
        return []
    line = _REMARK.sub("", line).replace("−", "-").strip().rstrip(",; \t")
    # A spreadsheet quotes a whole line that was pasted into one cell.
    line = line[1:-1] if re.fullmatch('"[^"]+"', line) else line
    separator = next((mark for mark in ";|," if mark in line), _SPACES)
    if separator == "," and re.search(r"\t(?<=[^,\s]\t)[^,\s]", line):
        separator = "\t"
    elif separator == _SPACES and line[:1].isalpha() and "\t" in line:
        separator = "\t"  # Labels may hold spaces.
    elif separator == "," and _DECIMAL_COMMA.search(line) and not re.search("[A-Za-z]{2}", line):
        raise InputError(MAYBE_DECIMAL_COMMAS)
    return line.split() if separator == _SPACES and '"' not in line else _cells(line, separator)


def _fitted(cells: list[str], header: Header, separator: str) -> list[str] | None:
    """The cells under the titles, or None if their number is wrong."""
    width = len(header.titles)
    # pandas and R print the number of each row with no title above it.
    if separator == _SPACES and header.is_indented and len(cells) == width + 1 and cells[0].isdecimal():
        return cells[1:]
    # Text at the end may hold spaces.
    is_loose = separator == _SPACES and header.used[-1] < width - 1 < len(cells) and not is_numeral(cells[width - 1])
    if len(cells) >= width:
        return cells if is_loose or not any(cells[width:]) else None
    # A short row lacks its last cells. With spaces it could be any, which matters unless the numbers come first.
    is_clear = separator != _SPACES or header.used == list(range(len(header.used)))
    return cells if is_clear and len(cells) > header.used[-1] else None


def _headers(number: int, line: str, is_known: Callable[[str], bool]) -> Iterator[Header]:
    bare = _COMMENT.sub(lambda mark: '"' * mark[0].count('"'), line, count=1) if _COMMENT.match(line) else line
    for separator in _SEPARATORS:
        titles = _cells(bare, separator)
        used = [place for place, title in enumerate(titles) if is_known(title)]
        if used and not any(is_numeral(title) for title in titles[1:]):
            while not titles[-1]:
                titles.pop()
            yield Header(number, titles, used, line.startswith((" ", '"')))


def _best_fit(line: str, headers: Sequence[Header]) -> tuple[Header, str] | None:
    """The header and the separator under which most of this line are numbers; None if it holds no data."""
    scored = []
    for rank, separator in enumerate(_SEPARATORS):
        cells = _cells(line, separator)
        for header in headers:
            fitted = _fitted(cells, header, separator)
            numerals = sum(is_numeral(cell) for place, cell in enumerate(fitted or cells) if place in header.used)
            if numerals and 2 * numerals >= min(len(header.used), len(cells)):
                scored.append(((len(header.used), numerals, fitted is not None, header.line, -rank), header, separator))
    return max(scored, key=lambda entry: entry[0])[1:] if scored else None


def _start(lines: Sequence[str], is_known: Callable[[str], bool]) -> tuple[Header, str] | None:
    """The header and the separator that suit the first line of data."""
    headers: list[Header] = []
    for index, line in enumerate(lines[:_HEADER_LINES]):
        new = list(_headers(index + 1, line, is_known))
        if not new and not _COMMENT.match(line) and (fit := _best_fit(line, headers)):
            return fit
        if all(line != lines[earlier.line - 1] for earlier in headers):
            headers = sorted([*headers, *new], key=lambda header: len(header.used))[-20:]
    return (headers[-1], _SPACES) if headers and len(lines) <= _HEADER_LINES else None


def _is_data(cells: Sequence[str], header: Header, separator: str) -> bool:
    """Among rows that spaces separate, a sentence that mentions a number is still text."""
    if all(is_absent(cell) or not cell.strip("-") for cell in cells):
        return True
    numerals = sum(map(is_numeral, cells))
    if separator != _SPACES or not numerals or is_numeral(cells[0]):
        return bool(numerals)
    return 2 * numerals >= min(len(cells), len(header.used) + 1)


def _records(lines: Sequence[str], header: Header, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The cells of each line below the header, with its number. Only a cell of text may span lines."""
    reader = _reader(["\n" if _COMMENT.match(line) else line for line in lines[header.line :]], separator)
    number = header.line + 1
    for cells in reader:
        last = header.line + reader.line_num
        spans_number = any("\n" in cell for place, cell in enumerate(cells) if place in header.used)
        if last > number and (spans_number or lines[last - 1].count('"') % 2 == 0):
            raise InputError(f"Line {number} opens a quotation that is not closed.")
        yield number, [cell.strip() for cell in cells]
        number = last + 1


def _wrong_width(number: int, count: int, header: Header, separator: str) -> InputError:
    has_commas = separator == "," and count > len(header.titles)
    hint = " With decimal commas, separate the cells by semicolons." * has_commas
    return InputError(
        f"Line {number} has {count} cells, but the header in line {header.line} has {len(header.titles)}.{hint}"
    )


def _unreadable(number: int, line: str, header: Header, is_known: Callable[[str], bool]) -> InputError:
    if not line[:1].isalpha() and _best_fit(line, [header]):
        return InputError(f"Line {number} does not separate its cells as the other rows do.")
    if any(len(other.used) > 1 for other in _headers(number, line, is_known)):
        return InputError(f"Line {number} is a second header, unlike that in line {header.line}.")
    return InputError(f"Line {number} is not a row of numbers: {line.strip()!r:.60}. Start a remark with #.")


def read_delimited(
    lines: Sequence[str], is_known: Callable[[str], bool]
) -> tuple[list[str], list[Row], list[int]] | None:
    """The titles, the rows with their line numbers, and the comments that look like rows. None if no title is known."""
    if (start := _start(lines, is_known)) is None:
        return None
    header, separator = start
    rows, comments = list[Row](), list[int]()
    for number, cells in _records(lines, header, separator):
        line = lines[number - 1]
        if _COMMENT.match(line):
            comments += [number] * (len(comments) < _NAMED_COMMENTS and bool(_best_fit(line, [header])))
        elif (
            _RULE.fullmatch(line) or (len(cells) > 1 and not any(cells)) or cells[: len(header.titles)] == header.titles
        ):
            continue
        elif not _is_data(cells, header, separator):
            raise _unreadable(number, line, header, is_known)
        elif (fitted := _fitted(cells, header, separator)) is None:
            raise _wrong_width(number, len(cells), header, separator)
        elif len(rows) == limits.GRID_POINTS:
            raise InputError(TOO_MANY_ROWS)
        else:
            rows.append((number, fitted + [""] * (len(header.titles) - len(fitted))))
    return header.titles, rows, comments
