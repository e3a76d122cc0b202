import csv
import json
import pickle
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import symglm as sg
from symglm.batch.subject import Subject

SAMPLES = sorted(Path(__file__).parent.glob("samples/table-*"))
SUFFIXES = [".csv", ".json", ".tex"]
PRIOR = ("table", "prior", "rademacher", "--r", "0,1,50")
PSI = "0.16316917965316838799519520001710719332985890272974"


def cells_of(text):
    return list(csv.DictReader(line for line in text.splitlines() if not line.startswith("#")))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_table_passes_until_a_digit_changes(suffix, run, tmp_path):
    path = tmp_path / f"table{suffix}"
    assert run(*PRIOR, "-o", path).status == 0
    checks = [("table", path), ("prior", "rademacher", path, "--rtol", "1e-15", "--atol", "1e-30")]
    assert [run("check", *words).status for words in checks] == [0, 0]
    text = path.read_text()
    assert text.count("0.1631691796531684") == 1
    path.write_text(text.replace("0.1631691796531684", "0.1631691796531694"))
    assert [run("check", *words).status for words in checks] == [1, 1]


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_files_of_every_released_format_are_still_read(sample):
    """Never regenerate these samples; add others for a new format."""
    report = sg.check(sample).to_json()
    assert report["passed"] and len(report["rows"]) >= 2


def test_the_rounded_values_are_enclosures_with_the_digits_asked():
    for digits in (1, 4, 9, 30):
        psi = sg.table("rademacher", "prior", r=1, digits=digits).rows[0]["psi"]
        assert psi.grade == "certified" and psi.contains(PSI) and psi.radius <= psi.mid / 10**digits


def test_the_same_input_gives_the_same_bytes(run, tmp_path):
    printed = run(*PRIOR).out
    run(*PRIOR, "-o", tmp_path / "one.csv", "--time-budget", 100)
    with ThreadPoolExecutor(3) as threads:
        table = sg.table("rademacher", "prior", r=[0, 1.0, "100/2"], executor=threads)
    assert (tmp_path / "one.csv").read_bytes() == printed.encode() == table.csv().encode()
    assert pickle.loads(pickle.dumps(table)) == table


def test_a_file_says_what_it_holds(run):
    words = ("A*s*z", "--random", "A=rademacher", "--set", "s=0.5", "--q", 0, "--rho", 1, "--noise", 1)
    document = run("table", "output", *words, "--digits", 4, "--json").json
    specification = {"kind": "output", "formula": "A*s*z", "random": {"A": "rademacher"}, "parameters": {"s": "1/2"}}
    assert document["specification"] == specification
    assert (document["format_version"], document["symglm"]) == (1, sg.__version__)
    assert "psi = -H(Y|V)" in document["conventions"]


def test_the_grid_holds_every_combination_that_exists():
    table = sg.table("a*z", "hidden", q="0:2:3", r=1, rho=[1, 2], vary={"a": [1, 3]}, columns="mmse", digits=6)
    a, q, rho, mmse = map(table.column, ("a", "q", "rho", "mmse"))
    assert len(a) == 10 and (q <= rho).all()
    assert mmse == pytest.approx(a**2 * (rho - q) / (1 + a**2 * (rho - q)), rel=1e-6)


def test_infinite_and_absent_results_survive_the_round_trip(run, tmp_path):
    for suffix in SUFFIXES:
        path = tmp_path / f"table{suffix}"
        words = ("--q", "0,1", "--rho", 1, "--noise", "0,1", "--digits", 5, "-o", path)
        assert run("table", "output", "z", *words).status == 0
        assert "inf" in path.read_text() and run("check", "table", path).status == 0


def test_rows_are_confirmed_by_mpmath(run):
    (row,) = cells_of(run("table", "prior", "rademacher", "--r", 1, "--digits", 8, "--confirm").out)
    assert (row["confirmed"], row["grade"]) == ("1", "certified")


def test_a_value_that_mpmath_disputes_loses_its_grade(run, monkeypatch):
    values = Subject.values

    def disputing(subject, place, digits, method, wanted):
        return values(subject, {"r": "1.0001"} if method == "mpmath" else place, digits, "certified", wanted)

    monkeypatch.setattr(Subject, "values", disputing)
    finished = run("table", "prior", "normal()", "--r", 1, "--confirm")
    (row,) = cells_of(finished.out)
    assert (finished.status, row["confirmed"], row["grade"]) == (3, "0", "estimated")


def test_a_table_for_another_prior_fails_and_says_so(run):
    finished = run("check", "prior", "normal()", SAMPLES[0].with_name("table-1-prior.csv"), "--set", "p=1")
    assert finished.status == 2
    finished = run("check", "prior", "bernoulli(p=p)", SAMPLES[0].with_name("table-1-prior.csv"))
    assert finished.status == 1 and "The table was made for prior gauss_bernoulli" in finished.out


def test_a_later_format_is_refused(run, write):
    document = json.loads(SAMPLES[0].with_name("table-1-output.json").read_text()) | {"format_version": 2}
    finished = run("check", "table", write(json.dumps(document), "later.json"))
    assert finished.status == 2 and "Upgrade" in finished.err


def test_a_formula_stays_text_in_a_spreadsheet(run, write):
    text = run("table", "hidden", "-2*z", "--q", 0, "--r", 1, "--rho", 1).out
    assert "# formula,'-2*z\n" in text
    assert run("check", "table", write(text, "table.csv")).status == 0


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_within_the_page(run, tmp_path):
    words = ("normal(var=var_1^2)", "--r", "1e-9:1e9:40:log", "--set", "var_1=2", "--method", "float")
    assert run("table", "prior", *words, "-o", tmp_path / "table.tex", "--standalone").status == 0
    log = subprocess.run(["pdflatex", "-halt-on-error", "table.tex"], cwd=tmp_path, capture_output=True, check=True)
    assert not re.search(b"Overfull", log.stdout)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--q 2 --r 1 --rho 1", "q must not exceed rho"),
        ("--q 0 --r -1,1 --rho 1", "r must be zero or positive"),
        ("--q 0 --r 1:2 --rho 1", "LOW:HIGH:COUNT"),
        ("--q 0:1:1000 --r 0:1:1000 --rho 1", "limited to 100000 points"),
        ("--q 0 --r 1 --rho 1 --columns msme", "Did you mean 'mmse'"),
        ("--q 0 --r 1 --rho 1 -o table.xlsx", "must end in"),
        ("--q 0 --r 1 --rho 1 -o nowhere/table.csv", "no folder"),
        ("--q 0 --r 1 --rho 1 -o table.csv --format json", "must end in .json"),
    ],
)
def test_a_bad_request_is_refused(line, cause, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    finished = run("table", "hidden", "z", *line.split())
    assert finished.status == 2 and cause in finished.err
    assert not list(tmp_path.iterdir())
