import pickle
import re
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
import sympy as sp

import symglm as sg

M = np.array([[1.5, -0.25], [0.1, 2.0], [3.0, 0.0]])


def model_text(*layers):
    return 'prior = "normal()"\nnoise = 0.1\n' + "".join(f'[[layer]]\nactivation = "z"\n{body}\n' for body in layers)


def matrix(name):
    return f'weights = {{ matrix = "{name}" }}'


def eigenvalues(name, alpha):
    return f'alpha = {alpha}\nweights = {{ eigenvalues = "{name}" }}'


@pytest.mark.parametrize(
    "saved",
    [
        "1.5 -0.25\n0.1 2\n3 0\n",
        "\ufeff# weights\r\n1.5, -0.25\r\n\r\n1e-1, 2.0\r\n3, -0,\r\n,\r\n",
        '"1.5";"−0.25"\n.1;+2\n3;0',
        "1.5\t-0.25\t\n0.1\t2\t\n3\t0  # last",
        "% from Fortran\n 1.5D+00 -2.5D-01\n 1.0D-01 2.0D+00\n 3.0D+00 0.0D+00\n",
        "1,5;-0,25\n0,1;2\n3;0\n",
        "1,5\t-0,25\n0,1\t2\n3\t0\n",
        '"1,5","-0,25"\n"0,1",2\n3,0\n',
        '"1.5,-0.25"\n"0.1,2"\n"3,0"\n',
        "3/2,\t-1/4\n1*^-1,\t2\n3,\t0\n",
        "# poids estimés\n1.5 -0.25\n0.1 2\n3 0\n".encode("latin-1"),
    ],
)
def test_a_text_matrix_is_read_as_people_save_it(write, saved):
    write(saved, "w.txt")
    assert sg.load(write(model_text(matrix("w.txt")))).layers == (sg.Layer("z", weights=M),)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("1.500;2\n0,5;3\n", "Line 1: 1.500 could mean 1500 or 1.500"),
        ("1,500;2\n4;3\n", "Line 1: 1,500 could mean 1500 or 1.500"),
        ("1,2;3,4\n", "Commas may be decimal marks"),
        ("1,2;0.5\n3,4;0.5\n", "Commas may be decimal marks"),
        ("1 200;3 400\n", "'1 200' is not a decimal number"),
        ("1,200.5;3,400.5\n", "'1,200.5' is not a decimal number"),
        ("1,05D-3\n2,07D-3\n", "Line 1: Commas may be decimal marks"),
        ("1 2 #N/A\n3 4 #N/A\n", "Line 1: The cell #N/A holds no number"),
        ('"1" "" "2"\n', "Line 1: A cell is empty"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 1\n1 1 0.5\n", "Line 1: '%%MatrixMarket' is not"),
        ("1D0 1D999\n", "too large"),
    ],
)
def test_a_text_matrix_with_two_readings_or_none_is_refused(write, saved, cause):
    with pytest.raises(sg.InputError, match=re.escape(cause)):
        sg.Layer("z", weights={"matrix": write(saved, "w.txt")})


def test_eigenvalues_are_exact_in_any_spelling(write):
    weights = sg.Layer("z", 1, weights={"eigenvalues": write("1/3\n1.0D-1\n", "e.txt")}).weights
    assert weights._exact == (Fraction(1, 10), Fraction(1, 3))


def test_every_kind_of_array_is_the_same_matrix(tmp_path):
    np.save(tmp_path / "w.npy", np.asfortranarray(M).astype(">f8"))
    kinds = [M.tolist(), list(M), scipy.sparse.csr_array(M), sp.Matrix(M), {"matrix": tmp_path / "w.npy"}]
    assert {sg.Layer("z", weights=kind) for kind in kinds} == {sg.Layer("z", "3/2", weights=M)}
    assert sg.Layer("z", 2, weights="Gaussian") == sg.Layer("z", 2)


def test_a_model_keeps_its_own_frozen_copy():
    mine = M.copy()
    model = sg.Model("normal()", [sg.Layer("z", weights=mine), sg.Layer("z", 2, weights="orthogonal")])
    mine[0, 0] = 7
    again = pickle.loads(pickle.dumps(model))
    assert again == model and hash(again) == hash(model)
    assert np.array_equal(again.layers[0].weights.values, M)
    assert repr(sg.Layer("z", weights=mine)) != repr(model.layers[0])
    with pytest.raises(ValueError, match="read-only"):
        again.layers[0].weights.values[0, 0] = 7


def test_eigenvalues_are_exact_and_rounded_zeros_are_zeros(write):
    path = write("0.1\n-1e-17\n0.333333333333333333333333\n3e-16\n", "e.txt")
    weights = sg.Layer("z", "1/2", weights={"eigenvalues": path}).weights
    assert weights._positive_eigenvalues(2) == [Fraction("0.333333333333333333333333"), Fraction(1, 10)]
    assert sg.Layer("z", 1, weights=[Fraction(1, 3), 0.1]).weights._exact[1] == Fraction(1, 3)
    assert sg.Layer("z", 1, weights=np.array([0.1, 2])).weights._exact == (Fraction(1, 10), 2)
    assert sg.Layer("z", "1/2", weights=np.float32([-3e-7, 1.1])).weights.values[0] == 0


def test_a_rounded_quotient_is_the_exact_width():
    assert sg.Layer("z", 1 / 3, weights=np.ones((1, 3))).alpha == sp.Rational(1, 3)
    layers = [sg.Layer("z", 3), sg.Layer("z", alpha_tilde=3 * 0.333333333333333, weights=[2, 0, 0])]
    assert sg.Model("normal()", layers).alpha_tildes == (1, 3, 1)


@pytest.mark.parametrize(
    ("layers", "cause"),
    [
        ([matrix("m.npy"), matrix("m.npy")], "Layer 2: The 3×2 matrix in @m.npy is for 2 inputs, but layer 1 has 3"),
        ([matrix("m.npy"), "alpha = 2", matrix("m.npy")], "Layer 3: The 3×2 matrix in @m.npy is for 2 inputs"),
        ([matrix("m.npy") + "\nalpha = 2"], "Layer 1: alpha = 2 contradicts the 3×2 matrix in @m.npy"),
        (["alpha = 2", matrix("m.npy") + "\nalpha_tilde = 1.5"], "Layer 2: alpha = 0.75 contradicts"),
        ([matrix("m.npy"), eigenvalues("two.txt", 1)], "Layer 2: The list of 2 eigenvalues in @two.txt is for 2"),
        ([eigenvalues("two.txt", 0.5)], "Layer 1: The list of 2 eigenvalues in @two.txt has the wrong length"),
        ([eigenvalues("negative.txt", 1)], "Layer 1: @negative.txt: The eigenvalue at index 1 is negative"),
        ([eigenvalues("m.npy", 1)], "Layer 1: @m.npy: Eigenvalues are one row or one column"),
        (["alpha = 1", matrix("nan.npy")], "Layer 2: @nan.npy: The entry at index [1, 0] is NaN"),
        ([matrix("complex.npy")], "@complex.npy: Expected a rectangular array of real numbers"),
        ([matrix("zero.npy")], "@zero.npy: Every entry is zero"),
        ([matrix("cut.npy")], "@cut.npy: It is not a whole .npy file"),
        ([matrix("absent.npy")], "@absent.npy: There is no such file"),
        ([matrix("ragged.txt")], "@ragged.txt: Line 2: It has 1 numbers"),
        ([matrix("commas.txt")], "@commas.txt: Line 1: Commas may be decimal marks"),
        ([matrix("title.txt")], "@title.txt: Line 1: 'weights' is not a decimal number"),
        ([matrix("error.txt")], "@error.txt: Line 1: The cell #DIV/0! holds no number"),
        ([eigenvalues("gap.txt", 1)], '@gap.txt: Line 2: The cell "" holds no number'),
        ([matrix("pandas.txt")], "@pandas.txt: The first row is 0, 1, 2"),
        (['alpha = 1\nweights = "m.npy"'], "Layer 1: Unknown weights 'm.npy'. Write weights = { matrix"),
        (['weights = { matrx = "m.npy" }'], "Did you mean 'matrix'"),
        (['weights = "orthogonal"'], "Layer 1: Give the width"),
    ],
)
def test_bad_weights_name_the_layer_and_the_file(write, tmp_path, layers, cause):
    for name, array in {"m": M, "nan": np.where(M == 0.1, np.nan, M), "complex": M * 1j, "zero": 0 * M}.items():
        np.save(tmp_path / name, array)
    write((tmp_path / "m.npy").read_bytes()[:-8], "cut.npy")
    texts = {"two": "1 2", "negative": "1\n-1e-4", "ragged": "1 2\n3", "commas": "0,5 1,5", "title": "weights\n1"}
    texts |= {"pandas": "0,1,2\n0.5,1,1", "error": "#DIV/0!,1\n2,3", "gap": '1\n""\n2'}
    for name, text in texts.items():
        write(text, f"{name}.txt")
    with pytest.raises(sg.InputError, match=re.escape(cause.replace("@", f"{tmp_path}/"))):
        sg.load(write(model_text(*layers)))


def test_a_parameter_cannot_contradict_a_matrix():
    model = sg.Model("normal()", [sg.Layer("z", "a", weights=M)], 1, {"a": 1.5})
    assert model._bound().alpha_tildes == (1, sp.Rational(3, 2))
    with pytest.raises(sg.InputError, match="Layer 1: alpha = 2 contradicts"):
        model.with_parameters({"a": 2})._bound()


class Tripwire:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("name", ["objects.npy", "pickle.npy", "pickle.pkl"])
def test_nothing_is_unpickled(run, write, tmp_path, name):
    tripwire = Tripwire(tmp_path / "unpickled")
    if name == "objects.npy":
        np.save(tmp_path / name, np.array([[tripwire]]), allow_pickle=True)
    else:
        write(pickle.dumps(tripwire), name)
    finished = run("solve", write(model_text(matrix(name))))
    assert finished.status == 2 and name in finished.err and "never opened" in finished.err
    assert not tripwire.path.exists()
