import dataclasses
import pickle
import re

import pytest
import sympy as sp

import symglm as sg

TEXT = """\
prior = "gauss_bernoulli(p=p)"
noise = 0.01   # Δ

[parameters]
p = 0.3
a = 0.75

[[layer]]
activation = "A*max(z, 0)"
random = { A = "bernoulli(p=0.8)" }
alpha = 2

[[layer]]
activation = "z"
alpha = "a"
"""
LAYERS = [sg.Layer("A*relu", 2, random={"A": "bernoulli(4/5)"}), sg.Layer(sg.z, "a")]
MODEL = sg.Model("gauss_bernoulli(p)", LAYERS, "1/100", {"p": "3/10", "a": "3/4"})


@pytest.mark.parametrize("saved", [TEXT, "\ufeff" + TEXT.replace("\n", "\r\n"), "format = 1\n" + TEXT])
def test_a_file_is_read_exactly(write, saved):
    assert sg.load(write(saved)) == MODEL


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("noise =", "nosie =", "Did you mean 'noise'"),
        ("alpha = 2", "aplha = 2", "Layer 1: Unknown key 'aplha'. Did you mean 'alpha'"),
        ("alpha = 2", "", "Layer 1: Give the width"),
        ("alpha = 2", "alpha = 2\nalpha_tilde = 2", "exactly one"),
        ("alpha = 2", "alpha = 2\nalpha = 2", "given twice"),
        ("alpha = 2", "alpha = 2\nnoise = 1", "Move 'noise' above"),
        ("noise = 0.01   # Δ\n\n[parameters]", "[parameters]\nnoise = 1", "Move it above [parameters]"),
        ("alpha = 2", "alpha = -2", "must be positive"),
        ("alpha = 2", "alpha = true", "Expected a number"),
        ("alpha = 2", "alpha = 1/2", "alpha = 1/2"),
        ("alpha = 2", "alpha =\u00a02", "no-break space"),
        ("alpha = 2", "alpha = 1e999999999", "limited"),
        ("alpha = 2", "alpha = " + "[" * 5000, "nesting"),
        ("0.01", "-0.01", "zero or positive"),
        ("0.01", "0,01", "line 2"),
        ("0.01", "nan", "not a finite number"),
        ("[[layer]]", "[layer]", "double brackets"),
        ('"z"', '"z +"', "Layer 2: Syntax error"),
        ("prior =", "format = 2\nprior =", "reads format 1"),
        ("a = 0.75", "A = 0.75", "both a parameter and a random variable"),
    ],
    ids=lambda text: text[:20],
)
def test_a_fault_is_named_with_its_file(write, old, new, cause):
    with pytest.raises(sg.InputError, match=r"(?s)model\.toml: .*" + re.escape(cause)):
        sg.load(write(TEXT.replace(old, new)))


def test_unreadable_files(write, tmp_path):
    for path, cause in [(tmp_path / "absent", "Cannot read"), (write(TEXT.encode("utf-16")), "UTF-8")]:
        with pytest.raises(sg.InputError, match=cause):
            sg.load(path)


def test_parameters_are_checked_at_their_values():
    assert MODEL.with_parameters({"a": 2})._bound().alpha_tildes == (1, 2, 4)
    for values, cause in [({"a": 0}, "Layer 2"), ({"p": 2}, "The prior"), ({"b": 1}, "no parameter 'b'")]:
        with pytest.raises(sg.InputError, match=cause):
            MODEL.with_parameters(values)._bound()
    with pytest.raises(sg.InputError, match="'a' has no value"):
        sg.Model("normal()", LAYERS)._bound()


def test_both_kinds_of_width_mix():
    layers = [sg.Layer("z", 2), sg.Layer("z", alpha_tilde=3), sg.Layer("z", 0.5)]
    assert sg.Model("normal()", layers).alpha_tildes == (1, 2, 3, sp.Rational(3, 2))


def test_a_model_is_immutable_and_picklable():
    assert pickle.loads(pickle.dumps(MODEL)) == MODEL
    with pytest.raises(dataclasses.FrozenInstanceError):
        MODEL.noise = 1
