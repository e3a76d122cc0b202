"""Reads arrays of real numbers from .npy, .npz and text files, and from Python objects. Nothing is unpickled."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symglm import limits
from symglm.errors import InputError

_FORMATS = "Save the array with numpy.save or numpy.savetxt; pickles, such as .pt and .pkl files, are never opened."
_TOO_LARGE = f"An array is limited to {limits.MATRIX_ENTRIES} entries."
_LINE_CHARACTERS = 32 * limits.EIGENVALUES
# Commas beside another separator, or a number such as 1,05 that no list would hold.
_DECIMAL_COMMA = re.compile(r"[^,\s]\s+[^,\s]|;|,0[0-9]")
# A spreadsheet's error, which would pass for a comment, or the way an empty cell is written in a single column.
_MISSING = re.compile(r'#(N/A|NAME\?|[A-Z][A-Z/0]+!)(?=[",;\s]|$)|^""\s*$')


def as_doubles(given: Any) -> NDArray[np.float64]:
    """Any array of finite real numbers: NumPy's, nested lists, a tensor, a sparse matrix."""
    if np.prod(getattr(given, "shape", ()), dtype=float) > limits.MATRIX_ENTRIES:
        raise InputError(_TOO_LARGE)
    try:
        given = given.detach() if hasattr(given, "detach") else given
        array = np.asarray(given.toarray() if hasattr(given, "toarray") else given)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its entries are of type {array.dtype}")
        with np.errstate(over="ignore"):
            doubles = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise InputError(f"Expected a rectangular array of real numbers, but {error!s:.120}.") from None
    if not doubles.size:
        raise InputError("It holds no numbers.")
    if np.ma.is_masked(given):
        raise InputError("It has masked entries.")
    if not np.isfinite(doubles).all():
        place = np.argwhere(~np.isfinite(np.atleast_1d(doubles)))[0]
        kind = "NaN" if np.isnan(np.atleast_1d(doubles)[tuple(place)]) else "infinite"
        raise InputError(f"The entry at index {place.tolist()} is {kind}.")
    return doubles


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        if not path.is_file():
            raise InputError("This is not a regular file." if path.exists() else "There is no such file.")
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read the file: {error.strerror or error}.") from None
    except UnicodeDecodeError:
        raise InputError(f"It is neither UTF-8 text nor named .npy. {_FORMATS}") from None
    except (ValueError, EOFError, SyntaxError, TokenError, MemoryError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"It is not a whole {path.suffix} file of numbers. {_FORMATS}") from None


def _cells(line: str) -> list[str]:
    if ("#" in line or len(line) < 8) and (missing := _MISSING.search(line)):
        raise InputError(f"The cell {missing[0].strip()} holds no number.")
    line = line.partition("#")[0].replace("−", "-").replace('"', "").strip().rstrip(",; \t")
    if "," in line and _DECIMAL_COMMA.search(line) and not re.search("[A-DF-Za-df-z]", line):
        raise InputError("Commas may be decimal marks here. Write 0.5, and use one kind of separator.")
    return [cell.strip() for cell in re.split("[,;]", line)] if "," in line or ";" in line else line.split()


def _row(cells: list[str]) -> NDArray[np.float64]:
    try:
        return np.array(cells, dtype=np.float64)
    except ValueError as error:
        cell = str(error).partition(": ")[2]
        problem = "A cell is empty" if "" in cells else f"{cell:.40} is not a decimal number"
        raise InputError(f"{problem}. Leave out titles and labels, or start their line with #.") from None


def _text_rows(path: Path) -> Iterator[tuple[list[str], NDArray[np.float64]]]:
    width = count = 0
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(iter(lambda: file.readline(_LINE_CHARACTERS), ""), 1):
            try:
                if len(line) == _LINE_CHARACTERS:
                    raise InputError(f"A line is limited to {_LINE_CHARACTERS} characters.")
                if not (cells := _cells(line)):
                    continue
                row, width, count = _row(cells), width or len(cells), count + len(cells)
                if len(cells) != width:
                    raise InputError(f"It has {len(cells)} numbers, but the rows above have {width}.")
            except InputError as error:
                raise InputError(f"Line {number}: {error}") from None
            if count > limits.MATRIX_ENTRIES:
                raise InputError(_TOO_LARGE)
            yield cells, row


def read_array(path: Path) -> NDArray[np.float64]:
    """A .npy file, or text with one row a line."""
    with _reading(path):
        if path.suffix.lower() == ".npy":
            # Mapping the file shows its shape before any memory is spent on it.
            return as_doubles(np.lib.format.open_memmap(path, mode="r"))
        table = as_doubles([row for _, row in _text_rows(path)])
    if table.shape[1] > 2 and np.array_equal(table[0], np.arange(table.shape[1])) and np.any(table % 1):
        raise InputError("The first row is 0, 1, 2, …, like the column labels that pandas writes. Use header=False.")
    return table


def read_decimals(path: Path) -> list[str]:
    """The numbers of a text file that `read_array` accepts, as they are typed."""
    with _reading(path):
        return [cell for cells, _ in _text_rows(path) for cell in cells]


def read_archive(path: Path) -> dict[str, NDArray[Any]]:
    """The arrays of a .npz file, in their order."""
    with _reading(path), zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > 32 * limits.MATRIX_ENTRIES:
            raise InputError(f"A .npz file is limited to {32 * limits.MATRIX_ENTRIES} bytes when unpacked.")
        return {
            name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
            for name in archive.namelist()
        }
