"""Fails when an entry of derivations/ no longer matches the code. `python derivations/atlas.py` regenerates them."""

import re
import shutil

import pytest

from derivations import atlas
from symglm.formula.vocabulary import ACTIVATIONS
from symglm.model.families import FAMILIES

each_entry = pytest.mark.parametrize("entry", atlas.entries(), ids=lambda entry: entry.folder.name)


def heading(values):
    return [line for line in values.splitlines() if line.startswith("#") and not line.startswith("# method")]


def test_every_named_activation_and_prior_has_an_entry():
    named = {(entry.kind, entry.settings.get("formula", "").partition("(")[0]) for entry in atlas.entries()}
    priors = {*FAMILIES, "discrete", "mixture"} - {"poisson"}
    assert {("hidden", name) for name in ACTIVATIONS} | {("prior", name) for name in priors} <= named


@each_entry
def test_the_derivation_is_current(entry):
    assert entry.saved("derivation.tex") == entry.derivation()


@each_entry
def test_the_values_are_those_of_the_specification(entry):
    saved, fresh = entry.saved("values.csv"), entry.values("float")
    assert heading(saved) == heading(fresh)
    for old, new in zip(atlas.rows_of(saved), atlas.rows_of(fresh), strict=True):
        assert list(old) == list(new)
        assert old["grade"] == "certified" or entry.kind == "model"
        for name in (name for name in old if re.fullmatch(r"[-+.e\d]+|-?inf", old[name]) and "_radius" not in name):
            assert float(old[name]) == pytest.approx(float(new[name]), rel=1e-8, abs=1e-10), name


@pytest.mark.slow
@each_entry
def test_every_digit_is_current(entry):
    assert entry.saved("values.csv") == entry.values()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_atlas_is_typeset_without_an_overfull_line(tmp_path):
    log = atlas.build(tmp_path).with_suffix(".log").read_text(errors="replace")
    assert "Output written" in log and re.findall("Overfull.*", log) == []
