"""The lines at the top of a CSV or LaTeX table that say what it holds, and how they are read back."""

import csv
import re
from collections.abc import Iterable
from typing import Any

from symglm.errors import InputError
from symglm.files.text import csv_text

FORMAT, FORMAT_VERSION = "symglm table", 1

_LINE = re.compile(r"\"?[#%] ?(\w+)\"?([,;\t].*)")
_TABLES = ("random", "parameters")
_SCALARS = ("format", "format_version", "symglm", "kind", "formula", "method", "digits", "conventions")


def heading_lines(document: dict[str, Any], mark: str) -> str:
    """Each line is a comment to programs, and two cells of text to a spreadsheet."""
    flat = document | document["specification"]
    pairs = [(key, str(flat[key])) for key in _SCALARS]
    pairs[5:5] = [(key, f"{name}={text}") for key in _TABLES for name, text in flat[key].items()]
    return csv_text([f"{mark} {key}", text] for key, text in pairs)


def read_heading(lines: Iterable[str]) -> dict[str, Any] | None:
    """The specification, if these are the lines of a table of ours."""
    found: dict[str, Any] = {key: {} for key in _TABLES}
    for line in lines:
        if match := _LINE.fullmatch(line.strip()):
            key, text = match[1], next(csv.reader([match[2]], delimiter=match[2][0]))[1].removeprefix("'")
            if key in _TABLES:
                found[key][text.partition("=")[0]] = text.partition("=")[2]
            else:
                found.setdefault(key, text)
    return found if is_ours(found) else None


def is_ours(heading: dict[str, Any]) -> bool:
    if heading.get("format") != FORMAT:
        return False
    if (version := str(heading.get("format_version"))) != str(FORMAT_VERSION):
        raise InputError(f"The table has format {version:.20}, but this symglm reads {FORMAT_VERSION}. Upgrade symglm.")
    return True
