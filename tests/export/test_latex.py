import re
import shutil
import subprocess

import pytest

import symglm as sg
from symglm.files.text import PREAMBLE, escaped
from symglm.formula.vocabulary import ACTIVATIONS

THREE_LAYERS = sg.Model(
    "gauss_bernoulli(p=p)",
    [
        sg.Layer("hard_tanh", 1.5),
        sg.Layer("A*relu(z)", alpha_tilde="a", random={"A": "bernoulli(p=0.8)"}),
        sg.Layer("z", 1),
    ],
    noise="Delta",
)
LONG_SUM = " + ".join(f"tanh({n}*z - c_{n})/{n + 1}" for n in range(1, 15))
MANY_CASES = "Piecewise(" + "".join(f"({n}*z + {n * n}, z < {n}), " for n in range(1, 20)) + "(0, True))"
AWKWARD = [
    (LONG_SUM, "hidden"),
    (f"exp(sin({LONG_SUM}))/(2 + cos({LONG_SUM}))", "output"),
    (MANY_CASES, "hidden"),
    ("max(my_slope_1*z, θ*z - größe) + 斜率 + x__y_ + q + Δ", "output"),
    ("max(z, cos(z))", "hidden"),
    ("He12", "hidden"),
    ("z*" + "7" * 150 + "/" + "3" * 149 + "1", "hidden"),
    ("a_parameter_with_a_name_that_goes_on_and_on_and_on_for_ever_and_ever*relu(z)", "hidden"),
    ("d*floor(z/d)", "output"),
    ("clip(floor(z), -3, 3)", "output"),
    ("poisson(rate=softplus(z))", "output"),
    ("discrete({-1: Phi(-z - 1), 0: 1 - Phi(-z - 1) - Phi(z - 1), 1: Phi(z - 1)})", "output"),
    (sg.Channel("relu(z + A)*(1 + s*B)", {"A": "uniform(-1, 1)", "B": "normal()"}), "hidden"),
    ("mixture((0.2, laplace(scale=b)), (0.3, uniform(-1, 2)), (0.5, normal(mean=mu, var=2)))", "prior"),
    ("density(1/cosh(x))", "prior"),
    ("discrete({" + ", ".join(f"{n}: 1/40" for n in range(40)) + "})", "prior"),
]


def named_activations():
    for name in [*ACTIVATIONS, "He3"]:
        yield sg.derive(name)
        yield sg.derive(name, "output")
        yield sg.derive(name, "output", noise=0)
    for prior in ["normal()", "rademacher", "gauss_bernoulli(p=p)", "uniform(-1, 1)", "laplace()", "logistic()"]:
        yield sg.derive(prior, "prior")


def models():
    yield sg.derive(THREE_LAYERS)
    yield sg.derive(sg.Model("rademacher", [sg.Layer("tanh", 1)] * 6 + [sg.Layer("door", "a")]))
    given = [sg.Layer("z", weights=[[1, 0], [0, 2], [1, 1]]), sg.Layer("z", "a_1", weights="orthogonal")]
    yield sg.derive(sg.Model("normal()", [*given, sg.Layer("bernoulli(p=Phi(z))", 2)]))


def awkward():
    return (sg.derive(*case) for case in AWKWARD)


def typeset(source, folder):
    (folder / "paper.tex").write_text(source, encoding="ascii")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=120)
    assert run.returncode == 0, run.stdout[-1500:]
    return re.findall(r"Overfull.*", run.stdout)


needs_pdflatex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


@needs_pdflatex
@pytest.mark.parametrize(
    "derivations", [models, *(pytest.param(many, marks=pytest.mark.slow) for many in (named_activations, awkward))]
)
def test_fragments_fit_the_narrow_page_of_a_plain_article(derivations, tmp_path):
    preamble = re.sub(r".*geometry.*\n", "", PREAMBLE)
    body = "\n".join(derivation.latex() for derivation in derivations())
    assert typeset(f"{preamble}\\begin{{document}}\n{body}\\end{{document}}\n", tmp_path) == []


@needs_pdflatex
def test_a_standalone_document_compiles(tmp_path):
    assert typeset(sg.derive(THREE_LAYERS).latex(standalone=True), tmp_path) == []


@needs_pdflatex
def test_an_overfull_line_would_be_noticed(tmp_path):
    line = r"\begin{align*} a &= " + "+".join("x" * 80) + r"\end{align*}"
    assert typeset(f"{PREAMBLE}\\begin{{document}}{line}\\end{{document}}", tmp_path)


def test_text_stays_text():
    assert escaped(r"\input{a}_$é") == r"\textbackslash{}input\{a\}\_\$[U+00E9]"
    assert r"\mathrm{input}" in sg.derive("input*z").latex()


def test_a_notebook_gets_one_formula_without_document_commands():
    shown = sg.derive(THREE_LAYERS)._repr_latex_()
    assert shown.startswith("$$") and shown.endswith("$$") and shown.count("$") == 4
    assert set(re.findall(r"\\begin\{(.*?)\}", shown)) <= {"aligned", "cases"}
    assert r"\subsection" not in shown
