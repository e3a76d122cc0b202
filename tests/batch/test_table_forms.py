"""One result for a hidden ReLU, in the forms in which people have their tables."""

import io
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from symglm.batch.subject import Subject
from symglm.files import table_file

RIGHT, WRONG = 5.00912e-9, 4.5689e-9
FLAGS = ("--rtol", "1e-5", "--atol", "0")


def savetxt(mmse, **options):
    text = io.StringIO()
    np.savetxt(text, [[0.5, 1e8, 1, mmse]], **options)
    return text.getvalue()


def commas(number):
    return str(number).replace(".", ",")


FORMS = {
    "comma": lambda x: f"q,r,rho,mmse\n0.5,1e8,1,{x}\n",
    "comma and space, no last newline": lambda x: f"q, r, rho, mmse\n0.5, 1e8, 1, {x}",
    "semicolon": lambda x: f"q;r;rho;mmse\n0.5;1e8;1;{x}\n",
    "tab": lambda x: f"q\tr\trho\tmmse\n0.5\t1e8\t1\t{x}\n",
    "spaces": lambda x: f"  q     r   rho   mmse\n  0.5   1e8   1   {x}  \n",
    "decimal commas": lambda x: f"q;r;rho;mmse\n0,5;1,00E+08;1;{commas(x)}\n",
    "decimal commas and tabs": lambda x: f"q\tr\trho\tmmse\n0,5\t100000000\t1\t{commas(x)}\n",
    "decimal commas and spaces": lambda x: f"q r rho mmse\n0,5 1e8 1,0 {commas(x)}\n",
    "decimal commas in quotes": lambda x: f'q,r,rho,mmse\n"0,5",1e8,1,"{commas(x)}"\n',
    "byte-order mark and CRLF": lambda x: f"\ufeffq,r,rho,mmse\r\n0.5,1e8,1,{x}\r\n",
    "title": lambda x: f"MMSE of ReLU, run 2 at rho = 1\n\n\nq,r,rho,mmse\n0.5,1e8,1,{x}\n",
    "title and empty rows of a sheet": lambda x: f"mmse;;;\n;;;\nq;r;rho;mmse\n0,5;1e8;1;{commas(x)}\n;;;\n",
    "Excel's separator line": lambda x: f"sep=;\nq;r;rho;mmse\n0.5;1e8;1;{x}\n",
    "letter case": lambda x: f"Q,R,Rho,MMSE\n0.5,1E8,1,{x}\n",
    "extra columns": lambda x: f'run,MMSE,note,rho,r,q,seconds\n7,{x},"slow, but fine",1,1e8,0.5,0.25\n',
    "extra words between spaces": lambda x: f"code q r rho mmse status\nmine 0.5 1e8 1 {x} did converge\n",
    "savetxt": lambda x: savetxt(x, header="q r rho mmse"),
    "savetxt with commas": lambda x: savetxt(x, header="q,r,rho,mmse", delimiter=","),
    "savetxt with commas in the header only": lambda x: savetxt(x, header="ReLU\nq, r, rho, mmse", footer="done"),
    "pandas to_csv": lambda x: f",q,r,rho,mmse\n0,0.5,100000000.0,1.0,{x}\n",
    "pandas to_csv with spaces": lambda x: f" q r rho mmse\n0 0.5 100000000.0 1.0 {x}\n",
    "pandas to_string": lambda x: f"     q            r  rho          mmse\n0  0.5  100000000.0  1.0  {x:.6e}\n",
    "pandas to_markdown": lambda x: (
        f"|  | q | r | rho | mmse |\n|--:|--:|--:|--:|--:|\n| 0 | 0.5 | 1e+08 | 1 | {x} |\n"
    ),
    "pandas to_json": lambda x: f'[{{"q":0.5,"r":100000000.0,"rho":1.0,"mmse":{x}}}]',
    "pandas to_json by columns": lambda x: f'{{"q":{{"0":0.5}},"r":{{"0":1e8}},"rho":{{"0":1}},"mmse":{{"0":{x}}}}}',
    "JSON lists": lambda x: f'{{"q": [0.5], "r": [1e8], "rho": [1], "mmse": [{x}]}}',
    "JSON Lines": lambda x: f'{{"q":0.5,"r":100000000.0,"rho":1.0,"mmse":{x}}}\n',
    "R's write.csv": lambda x: f'"","q","r","rho","mmse"\n"1",0.5,1e+08,1,{x}\n',
    "Mathematica": lambda x: f"q,r,rho,mmse\n0.5`20,1.`15.95*^8,1`,{str(x).replace('e', '`6*^')}\n",
    "Julia and % comments": lambda x: f"q r rho mmse\n% single\n0.5f0 1.0f8 1.0f0 {str(x).replace('e', 'f')}\n",
    "R": lambda x: f'"q" "r" "rho" "mmse"\n"1" 0.5 1e+08 1 {x}\n',
    "Fortran": lambda x: f" q r rho mmse\n  5.0D-1  1.0D+08  0.1d1  {x:.8E}\n".replace("E", "D"),
    "everything": lambda x: f"\ufeffRun 3\r\n\r\nN;Q;R;RHO;MMSE\r\n1;0,5;1,0D8;1;{commas(x).replace('e', 'D')}\r\n",
}
remembered_values = cache(Subject.values)


@pytest.fixture
def check(run, write, monkeypatch):
    """Every form asks for the same reference, which is computed once."""
    monkeypatch.setattr(
        Subject, "values", lambda subject, place, *rest: remembered_values(subject, HashablePlace(place), *rest)
    )
    return lambda content, *flags: run("check", "hidden", "relu", write(content, "mine.txt"), *FLAGS, *flags)


class HashablePlace(dict):
    def __hash__(self):
        return hash(frozenset(self.items()))


@pytest.mark.parametrize("form", FORMS)
def test_the_right_mmse_passes_and_a_wrong_one_fails(form, check):
    (row,) = check(FORMS[form](RIGHT), "--json").json["rows"]
    assert {name: float(text) for name, text in row["point"].items()} == {"q": 0.5, "r": 1e8, "rho": 1}
    assert 6 < row["values"]["mmse"]["correct_digits"] < 7
    assert check(FORMS[form](WRONG)).status == 1


@pytest.mark.parametrize("cell", ["nan", "NaN", "-nan(ind)", "", "NA", "#DIV/0!", "inf", "********", "-"])
def test_a_value_that_is_no_number_fails_beside_a_right_one(cell, check):
    assert check(f"q,r,rho,mmse\n0.5,1e8,1,{RIGHT}\n0.5,1e8,1,{cell}\n").status == 1


@pytest.mark.parametrize("cell", ["nan", "NA", "None", '""', "-", "--"])
def test_so_it_does_in_a_single_column(cell, check):
    assert check(f"mmse\n{RIGHT}\n{cell}\n", "--q", 0.5, "--r", 1e8, "--rho", 1).status == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no header"),
        (savetxt(RIGHT), "no header"),
        ("q,r,rho,mmse\n", "nothing to check"),
        ("q,r,rho,error\n0.5,1e8,1,5e-9\n", "nothing to check"),
        ("q,r,rho,-mmse\n0.5,1e8,1,5e-9\n", "nothing to check"),
        ("q,r,mmse\n0.5,1e8,5e-9\n", "no column rho"),
        ("q,r,rho,mmse,MMSE\n0.5,1e8,1,5e-9,5e-9\n", "Two columns stand for mmse"),
        ("q,r,rho,mmse\n0,5,1e8,1,5,00912e-9\n", "Line 2 has 6 cells"),
        ("q r rho mmse\n0.5 1e8 1 5e-9\n0.5 1e8 5e-9\n", "Line 3 has 3 cells"),
        ("q;r;rho;mmse\n0.5;1,000;1;5e-9\n", "line 2, column r: 1,000 could mean 1000 or 1.000"),
        ("q,r,rho,mmse\n0.5,1e8,1,5e-9\n0.5;1e8;1;5e-9\n", "Line 3 does not separate"),
        ("q,r,rho,mmse\n0.5,1e8,1,5e-9\nr,q,rho,mmse\n1e8,0.5,1,5e-9\n", "Line 3 is a second header"),
        ('q,r,rho,mmse,note\n0.5,1e8,1,5e-9,"open\n0.5,1e8,1,7,x\n', "Line 2 opens a quotation"),
        ("q,r,rho,mmse\n0.5,1e8,1,5e-9\nNA,NA,NA,NA\n", "line 3, q is missing"),
        ("q,r,rho,mmse\n0.5,1e8,1,diverged\n", "line 2, column mmse: 'diverged' is not a number"),
        ("q,r,rho,mmse\n0.5,1e8,1,1e999999999\n", "limited"),
        ("q,r,rho,mmse\n2,1e8,1,5e-9\n", "line 2: q must not exceed rho"),
        ("q,r,rho,mmse\n0.5,1e8,1,5e-9\n".encode("utf-16"), "not UTF-8"),
        ('{"q": [0.5, 0.5], "r": [1e8], "rho": [1, 1], "mmse": [1, 1]}', "row 2, r is missing"),
        ('[{"q": 0.5,}]', "not valid JSON"),
        ('{"q": 0.5, "r": 1e8, "rho": 1, "mmse": 5e-9}\n{"q": 0.5, "r": 1e8, "rh', "not valid JSON"),
        ('{"q": 0.5, "r": 1e8, "rho": 1, "mmse": 5e-9}\n{"failed": true}\n', "row 2, q is missing"),
        ("q,r,rho,mmse\n0.5,1e8,1,5e-9\n(0.5),(1e8),(1),(7)\n", "Line 3 is not a row of numbers"),
        ("q,r,rho,mmse\n0.5,1e8,1,5e-9\n?,?,?,?\n", "Line 3 is not a row of numbers"),
        ("q r rho mmse\n0.5 1e8 1 5e-9\nno convergence at r = 5\n", "Line 3 is not a row of numbers"),
        ("q,r,rho,mmse\na,b,c,d\nq,r,rho,mmse\n0.5,1e8,1,5e-9\n", "Line 2 is not a row of numbers"),
    ],
    ids=lambda case: repr(case)[:40],
)
def test_an_empty_or_ambiguous_table_is_refused(content, cause, check):
    finished = check(content)
    assert (finished.status, finished.out) == (2, "")
    assert cause in finished.err


def test_a_row_that_looks_like_a_comment_is_named(check):
    notes = check(f"run,q,r,rho,mmse\n#1,0.5,1e8,1,7\nlast,0.5,1e8,1,{RIGHT}\n", "--json").json["notes"]
    assert "Comments that hold numbers are not checked: line 2." in notes


def test_a_row_of_latex_counts_below_a_comment_and_without_its_end(run, write):
    text = (Path(__file__).parent / "samples" / "table-1-hidden.tex").read_text()
    wrong = text.replace("\n$0.5$", "\n% edited\n$0.5$").replace(r"0.1335011 \pm 6\cdot 10^{-8}$ \\", "0.2 \\pm 0$")
    assert run("check", "table", write(wrong, "table.tex"), "--method", "float").status == 1


@pytest.mark.parametrize(
    ("start", "row", "count", "end"),
    [("r,mmse\n", "1,0.5\n", 8_000_000, ""), ("[", '{"r":1},', 2_000_000, "{}]"), ("", '{"r":1}\n', 2_000_000, "")],
)
def test_too_many_rows_are_refused_before_any_is_read(check, monkeypatch, start, row, count, end):
    monkeypatch.setattr(table_file, "read_delimited", None)
    monkeypatch.setattr(table_file, "json", None)
    finished = check(start + row * count + end)
    assert finished.status == 2 and "limited to 100000 rows" in finished.err
