"""Any text, made safe for a cell of CSV, a column on a terminal, or a LaTeX document."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

PREAMBLE = r"""\documentclass{article}
\usepackage[margin=1in]{geometry}
\usepackage{amsmath}
"""
_NUMBER = re.compile(r"-?([0-9]+\.?[0-9]*(e-?[0-9]+)?|inf)")
_ESCAPES = {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
_ESCAPES |= {character: "\\" + character for character in "#$%&_{}"}
_ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}


def escaped(text: str) -> str:
    """Any text as LaTeX that prints it. A character outside ASCII is written as its code point."""
    return "".join(
        _ESCAPES.get(c, c) if c.isascii() and c.isprintable() else " " if c.isspace() else f"[U+{ord(c):04X}]"
        for c in text
    )


def csv_text(lines: Iterable[Iterable[str]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front, as spreadsheets mark text."""

    def inert(cell: str) -> str:
        return f"'{cell}" if cell.lstrip().startswith(tuple("=+-@")) and not _NUMBER.fullmatch(cell) else cell

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(inert, line) for line in lines)
    return text.getvalue()


def aligned(lines: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip() for line in lines]
