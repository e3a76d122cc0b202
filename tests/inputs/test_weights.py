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
        ",0,1\n0,1.5,-0.25\n1,0.1,2.0\n2,3.0,0.0\n",
        "\t0\t1\n0\t1.5\t-0.25\n1\t0.1\t2.0\n2\t3.0\t0.0\n",
        ";0;1\n0;1,5;-0,25\n1;0,1;2,0\n2;3,0;0,0\n",
        ",a,b\n7,1.5,-0.25\n3,0.1,2.0\n9,3.0,0.0\n",
        "a,b\n1.5,-0.25\n0.1,2.0\n3.0,0.0\n",
        "x,1.5,-0.25\ny,0.1,2.0\nz,3.0,0.0\n",
        "     0     1\n0  1.5 -0.25\n1  0.1  2.00\n2  3.0  0.00",
        '"","V1","V2"\n"1",1.5,-0.25\n"2",0.1,2\n"3",3,0\n',
        '"";"V1";"V2"\n"1";1,5;-0,25\n"2";0,1;2\n"3";3;0\n',
        '"V1" "V2"\n"1" 1.5 -0.25\n"2" 0.1 2\n"3" 3 0\n',
        "1.5`20 -0.25`15.95\n1.`20.*^-1 2`\n3 0``20\n",
        "1.5f0 -2.5f-1\n1.0f-1 2.0f0\n3.0f0 0.0f0\n",
        "1.5 -0.25 % first\n0.1 2\n3 0\n",
        "unit a\tunit b\n1.5\t-0.25\n0.1\t2\n3\t0\n",
        '"unit a" "unit b"\n1.5 -0.25\n0.1 2\n3 0\n',
        "sep=;\n1.5;-0.25;\n0.1;2;\n3;0;\n",
        '{"0":1.5,"1":-0.25}\n{"1":2.0,"0":0.1}\n{"0":3.0,"1":0.0}\n',
        "[1.5, -0.25]\n[0.1, 2]\n[3, 0]\n",
        "[[1.5, -0.25],\n [0.1, 2], [3, 0]]",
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
        (",a,b,c\n0,1.5,-0.25,\n1,0.1,2.0,\n", "Line 1 has 4 labels, but line 2 has 3 cells"),
        ("0,\n1,\n2,\n", "only the numbers of the rows"),
        ("1.5,2\n,\n3,4\n", "Line 2 has only empty cells"),
        ("5 %\n7 %\n", "'%' is not"),
        ("NA,NA\n1.5,2\n", "Line 1: 'NA' is not"),
        ("True,1.5\nFalse,2\n", "Line 1: 'True' is not"),
        ("x\n0,5\n1,5\n", "first column counts"),
        ('{"a": 1.5}\n{"b": 2}\n', "the same keys"),
        ('{"0": {"0": 1.5}}', "is not a decimal number"),
        ("[[1.5, null]]", "'None' is not"),
    ],
)
def test_a_text_matrix_with_two_readings_or_none_is_refused(write, saved, cause):
    with pytest.raises(sg.InputError, match=re.escape(cause)):
        sg.Layer("z", weights={"matrix": write(saved, "w.txt")})


@pytest.mark.parametrize(
    ("saved", "edge", "labels"),
    [
        ("0,1.5,-0.25\n1,0.1,2.0\n2,3.0,0.0\n", "first column counts", "first_column"),
        ("1 1.5 -0.25\n2 0.1 2\n3 3 0\n", "first column counts", "first_column"),
        ("0.0e+00 1.5 -0.25\n1.0e+00 0.1 2\n2.0e+00 3 0\n", "first column counts", "first_column"),
        ("0,1\n1.5,-0.25\n0.1,2.0\n3.0,0.0\n", "first row counts", "first_row"),
        ("id,a,b\n0,1.5,-0.25\n1,0.1,2.0\n2,3.0,0.0\n", "first column counts", "both"),
        ("unit,0,1\n0,1.5,-0.25\n1,0.1,2.0\n2,3.0,0.0\n", "first row and first column count", "both"),
    ],
)
def test_an_edge_that_counts_is_ambiguous_until_the_advised_key_settles_it(run, write, saved, edge, labels):
    path = write(saved, "w.csv")
    refused = run("solve", write(model_text(matrix("w.csv"))))
    assert refused.status == 2 and f"The {edge} from 0 or 1" in refused.err and f'labels = "{labels}"' in refused.err
    settled = sg.load(write(model_text(f'weights = {{ matrix = "w.csv", labels = "{labels}" }}')))
    assert settled.layers == (sg.Layer("z", weights=M),)
    assert sg.Layer("z", weights={"matrix": path, "labels": labels}) == sg.Layer("z", weights=M)


def test_an_edge_that_counts_may_be_numbers_and_the_shape_is_told(run, write):
    write("1 2 3\n2 0.5 1\n", "w.txt")
    model = write(model_text('weights = { matrix = "w.txt", labels = "none" }'))
    assert sg.load(model).layers == (sg.Layer("z", weights=[[1, 2, 3], [2, 0.5, 1]]),)
    assert "Layer 1: read the 2×3 matrix in" in run("solve", model, "--method", "float").err


@pytest.mark.parametrize(
    ("saved", "labels"),
    [
        (",0\n0,0.0\n1,0.1\n2,1.9\n", None),
        ('"","x"\n"1",0\n"2",0.1\n"3",1.9\n', None),
        ('"x"\n"1" 0\n"2" 0.1\n"3" 1.9\n', None),
        ("eigenvalue\n0\n0.1\n1.9\n", None),
        ("[0, 1.9, 0.1]", None),
        ("0\n1.9\n0.1\n", "none"),
        ("0.0\n0.1\n1.9\n", None),
        ("0\n0.0\n0.1\n1.9\n", "first_row"),
        ("0,0.0\n1,0.1\n2,1.9\n", "first_column"),
    ],
)
def test_eigenvalues_as_pandas_and_r_save_them(write, saved, labels):
    given = {"eigenvalues": write(saved, "e.csv")}
    assert sg.Layer("z", 1, weights=given | {"labels": labels}).weights._exact == (0, Fraction("0.1"), Fraction("1.9"))
    if labels:
        with pytest.raises(sg.InputError, match="ambiguous"):
            sg.Layer("z", 1, weights=given)


@pytest.mark.parametrize("saved", ["1\n2\n3\n", "0 1 2\n", "0\n0\n1.5\n", "1\n0.5\n0.25\n"])
def test_a_list_that_nothing_could_label_is_no_ambiguity(write, saved):
    weights = sg.Layer("z", 1, weights={"eigenvalues": write(saved, "e.txt")}).weights
    assert weights.values.tolist() == sorted(map(float, saved.split()))


@pytest.mark.parametrize("form", ["{!s}", "{:g}", "{:.9g}", "{:.15g}", "{:.18e}"])
def test_single_precision_eigenvalues_in_text_have_its_rounding(write, form):
    text = "\n".join(map(form.format, np.float32([-7.323052e-08, 2.0229844e-07, 3.3126674, 11.307291])))
    weights = sg.Layer("z", "1/2", weights={"eigenvalues": write(text, "e.txt")}).weights
    assert weights._positive_eigenvalues(2) == pytest.approx([11.307291, 3.3126674], rel=1e-5)


def test_double_precision_eigenvalues_keep_the_stricter_rounding():
    with pytest.raises(sg.InputError, match="negative"):
        sg.Layer("z", 1, weights=[np.pi, -1e-7])
    assert sg.Layer("z", 1 / 3, weights=[1, 1e-6, 0, 0, 0, 0]).alpha == sp.Rational(1, 3)


class Tensor:
    """As in PyTorch, NumPy gets it only once it is dense and of another type than bfloat16."""

    shape = M.shape

    def __init__(self, is_sparse=True, dtype="torch.bfloat16"):
        self.is_sparse, self.dtype = is_sparse, dtype

    def to_dense(self):
        return Tensor(False, self.dtype)

    def double(self):
        return Tensor(self.is_sparse, "torch.float64")

    def __array__(self, dtype=None, copy=None):
        if self.is_sparse or self.dtype == "torch.bfloat16":
            raise TypeError("unsupported")
        return M


def test_a_tilde_is_the_home_folder(write, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    np.save(tmp_path / "w.npy", M)
    write(model_text('weights = { matrix = "~/w.npy" }'))
    write("r,mmse\n1,0.5\n", "mine.csv")
    assert sg.load("~/model.toml").layers == (sg.Layer("z", weights=M),)
    sg.information(sg.load("~/model.toml"), ["~/w.npy"], output="~/out.csv")
    assert (tmp_path / "out.csv").exists() and sg.check("~/mine.csv", "normal()", "prior")


def test_eigenvalues_are_exact_in_any_spelling(write):
    weights = sg.Layer("z", 1, weights={"eigenvalues": write("1/3\n1.0D-1\n", "e.txt")}).weights
    assert weights._exact == (Fraction(1, 10), Fraction(1, 3))


def test_every_kind_of_array_is_the_same_matrix(tmp_path):
    np.save(tmp_path / "w.npy", np.asfortranarray(M).astype(">f8"))
    kinds = [M.tolist(), list(M), scipy.sparse.csr_array(M), sp.Matrix(M), {"matrix": tmp_path / "w.npy"}]
    np.savez_compressed(tmp_path / "w.npz", anything=M)
    kinds += [Tensor(), {"matrix": tmp_path / "w.npz"}]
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
        ([matrix("title.txt")], "@title.txt: Line 1 has 1 labels, but line 2 has 2 cells"),
        ([matrix("error.txt")], "@error.txt: Line 1: The cell #DIV/0! holds no number"),
        ([eigenvalues("gap.txt", 1)], '@gap.txt: Line 2: The cell "" holds no number'),
        ([matrix("pandas.txt")], "@pandas.txt: The first row counts from 0 or 1"),
        (['alpha = 1\nweights = "m.npy"'], "Layer 1: Unknown weights 'm.npy'. Write weights = { matrix"),
        (['weights = { matrx = "m.npy" }'], "Did you mean 'matrix'"),
        (['weights = "orthogonal"'], "Layer 1: Give the width"),
        ([matrix("m.npy") + '\nalpha = "2/3"'], "of alpha = 3/2. Is a matrix transposed?"),
        ([matrix("m.npy") + '\nalpha_tilde = "2/3"'], "Is a matrix transposed?"),
        ([matrix("m.npy"), matrix("keras.npy")], "of layer 1. Is a matrix transposed?"),
        ([matrix("two.npz")], "@two.npz: It holds 2 arrays (weight, bias)"),
        ([matrix(r"C:\Users\w.npy")], "Write a path with /"),
        ([matrix(r"runs\new.npy")], "There is no such file. In double quotes a backslash"),
        (['weights = { matrix = "m.npy", labels = true }'], "labels is one of none, first_row"),
        (['weights = { matrix = "m.npy", labels = "both" }'], "Only a text file has labels"),
    ],
)
def test_bad_weights_name_the_layer_and_the_file(write, tmp_path, layers, cause):
    for name, array in {"m": M, "nan": np.where(M == 0.1, np.nan, M), "complex": M * 1j, "zero": 0 * M}.items():
        np.save(tmp_path / name, array)
    np.save(tmp_path / "keras", np.ones((2, 5)))
    np.savez(tmp_path / "two", weight=M, bias=M[0])
    write((tmp_path / "m.npy").read_bytes()[:-8], "cut.npy")
    texts = {
        "two": "1 2",
        "negative": "1\n-1e-4",
        "ragged": "5 2\n3",
        "commas": "0,5 1,5",
        "title": "weights\n5 2\n3 4",
    }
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
