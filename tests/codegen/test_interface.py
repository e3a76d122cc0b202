"""What a generated program takes and refuses."""

import math
import shutil
import subprocess

import pytest

import symglm as sg
from symglm.codegen.assembly import plain
from tests.codegen.programs import STRICT, in_c, in_python

needs_c = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")


def test_parameters_are_arguments_and_their_conditions_are_checked():
    program = in_python(sg.derive("max(z, a*z) + b", "output", noise="s**2"))
    expected = in_python(sg.derive("max(z, z/4) + 3", "output", noise=0.25)).posterior(2.5, 0.1, 1)
    assert program.posterior(2.5, 0.1, 1, a=0.25, b=3, s=0.5) == pytest.approx(expected)
    assert all(map(math.isnan, program.posterior(2.5, 0.1, 1, a=2, b=3, s=0.5)))
    assert all(map(math.isnan, program.posterior(2.5, 0.1, 1, a=0.25, b=3, s=0)))


@needs_c
def test_any_name_may_be_a_parameter(tmp_path):
    names = ["M_PI", "double", "end", "lambda", "mass", "r", "θ", "斜率"]
    program = in_c(sg.derive(f"z + {' + '.join(f'{n}*{name}' for n, name in enumerate(names, 1))}"), tmp_path)
    found = program.posterior(1, 0, 1, 1, *range(8))
    assert found.mean_x == pytest.approx((1 + sum(n * (n + 1) for n in range(8))) / 2)


@needs_c
def test_no_name_of_a_language_or_of_the_runtime_clashes(tmp_path):
    kept = ["M_LN2", "at", "body", "dot", "errno", "j0", "math", "par_at", "quotient", "self", "signgam", "y1"]
    changed = {"double": "double_", "rho": "rho_", "M_PI": "M_PI_"}
    derivation = sg.derive(f"z + {' + '.join([*kept, *changed])}")
    keywords = dict.fromkeys([*kept, *changed.values()], 1)
    for program in (in_python(derivation), in_c(derivation, tmp_path)):
        assert program.posterior(1, 0, 1, 1, **keywords).mean_x == pytest.approx((1 + len(keywords)) / 2)


@pytest.mark.parametrize(
    "arguments", [(2, 1, 1), (-1, 1, 1), (0.5, -1, 1), (0, 1, 0), (0.5, math.nan, 1), (0, 1, math.inf)]
)
def test_arguments_out_of_range_give_nan(arguments):
    assert all(map(math.isnan, in_python(sg.derive("z")).psi(*arguments)))


@pytest.mark.parametrize(("channel", "y"), [("sign", 0.5), ("relu", -1), ("poisson(rate=exp(z))", 1.5)])
def test_an_impossible_observation_has_no_posterior(channel, y):
    log_density, *others = in_python(sg.derive(channel, "output", noise=0)).posterior(y, 0, 1)
    assert log_density == -math.inf and all(map(math.isnan, others))


def test_probabilities_that_do_not_add_up_give_nan():
    assert math.isnan(in_python(sg.derive("bernoulli(p=p)", "prior")).psi(1, p=1.5).psi)


@needs_c
def test_two_programs_link_and_are_their_own_headers(tmp_path):
    for kind, subject in [("prior", "normal()"), ("output", "z")]:
        (tmp_path / f"{kind}.c").write_text(sg.derive(subject, kind).code("c"))
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#define SYMGLM_HEADER\n#include "prior.c"\n#include "output.c"\n'
        'int main(void) { printf("%.9f %.9f", psi_prior(3).mmse, psi_output(0.5, 1, 1.5).dpsi_dq); }\n'
    )
    subprocess.run(["cc", *STRICT, "main.c", "prior.c", "output.c", "-lm"], cwd=tmp_path, check=True)
    assert subprocess.check_output(tmp_path / "a.out", text=True) == "0.250000000 0.250000000"


def test_text_cannot_leave_its_comment():
    assert plain("a\nb\r\\??/ é") == ["a b ___/ _"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["output", "cos(z)", "--noise", "0", "--format", "c"], "monotone"),
        (["hidden", "1e400*z", "--format", "python"], "float64"),
        (["model", "derivations/cdma/model.toml", "--format", "julia"], "not for a whole model"),
        (["hidden", "relu", "--format", "c", "--standalone"], "LaTeX"),
    ],
)
def test_refusals(arguments, message, run, monkeypatch, request):
    monkeypatch.chdir(request.config.rootpath)
    finished = run("derive", *arguments)
    assert (finished.status, finished.out) == (2, "") and message in finished.err


def test_an_unknown_language():
    with pytest.raises(sg.InputError, match="Did you mean 'julia'"):
        sg.derive("z").code("julai")


def test_a_removable_singularity_is_no_jump():
    program = in_python(sg.derive("sin(z)/z"))
    assert program.psi(1, 1, 1).dpsi_dq == pytest.approx(program.psi(1 - 1e-6, 1, 1).dpsi_dq, rel=1e-4)
