"""Input within the limits gets an answer, or a refusal that names the cause."""

import mpmath
import pytest

from tests.traps.oddities import command

MODEL = 'prior = "normal()"\nnoise = {noise}\n[[layer]]\nactivation = "{activation}"\nalpha = "{alpha}"\n'
ODD = [
    "(z + 1e-300)^16",
    "hard_tanh(tanh(1/round(z)))",
    "asin(sin(10^110))*z",
    "He30",
    "z^100",
    "z*1e1000",
    "tanh(300)*exp(z) < exp(z)",
]
with mpmath.workdps(1100):
    FOLDED = {
        "asin(sin(10^110))": mpmath.asin(mpmath.sin(mpmath.mpf(10) ** 110)),
        "atan(tan(1e999))": mpmath.atan(mpmath.tan(mpmath.mpf(10) ** 999)),
        "acos(cos(exp(700)))": mpmath.acos(mpmath.cos(mpmath.exp(700))),
    }


def model(write, activation, noise=0.1, alpha=2):
    return write(MODEL.format(activation=activation, noise=noise, alpha=alpha))


def assert_answered_or_refused(finished):
    assert finished.status in (0, 2, 3), finished.err
    assert finished.out if finished.status == 0 else "Error: " in finished.err


@pytest.mark.parametrize(
    ("formula", "mean", "method"),
    [
        ("(z + 1e-300)^16", 2027025, "certified"),
        ("He30", 0, "certified"),
        ("z^100", mpmath.fac2(99), "certified"),
        ("clip(z - 1e6, -(1 - tanh(300)), 1e17) + 1", 1, "mpmath"),
        ("tanh(300)*exp(z) < exp(z)", 1, "float"),
        ("clip(coth(z), -1, 1/2)", -0.25, "float"),
        *((f"{constant}*z^2", value, "mpmath") for constant, value in FOLDED.items()),
    ],
    ids=lambda entry: entry if isinstance(entry, str) else "",
)
def test_the_mean_of_an_odd_formula(formula, mean, method, run):
    found = run("expect", formula, "--digits", 6, "--method", method, "--json").json
    assert float(found["value"]) == pytest.approx(float(mean), rel=1e-6)
    assert (found["grade"] == "certified") == (method == "certified")


@pytest.mark.parametrize("method", ["certified", pytest.param("mpmath", marks=pytest.mark.slow)])
def test_a_result_too_large_to_print_is_refused(method, run):
    finished = run("expect", "1e999^z", "--method", method, "--digits", 4)
    assert (finished.status, "Results are limited" in finished.err) == (3, True)


@pytest.mark.parametrize("formula", ["He30", "z^100"])
def test_eval_refuses_a_layer_that_is_too_steep(formula, run):
    finished = run("eval", "hidden", formula, "--q", 0.5, "--r", 1, "--rho", 1)
    assert (finished.status, "too steep" in finished.err) == (3, True)


@pytest.mark.parametrize(
    ("formula", "method", "rho_out"),
    [("z*1e1000", "certified", "1e2000"), ("(z + 1e-300)^16", "float", mpmath.fac2(31))],
)
def test_a_layer_at_an_extreme_scale_is_evaluated(formula, method, rho_out, run):
    found = run("eval", "hidden", formula, "--q", 0.5, "--r", 1, "--rho", 1, "--method", method, "--json").json
    assert mpmath.almosteq(mpmath.mpf(found["rho_out"]["value"]), mpmath.mpf(rho_out), 1e-9)


@pytest.mark.parametrize(
    "law", ["density(exp(-(x - 2^1024)^2))", "density(x^99, 0, Phi(-40))", "laplace(scale=2^1024, mean=1)"]
)
def test_a_law_beyond_floats_is_refused(law, run):
    assert run("expect", "tanh(z + A)", "--random", f"A={law}", "--method", "float").status == 3


def test_a_pole_on_a_whole_step_is_named(run):
    finished = run("expect", "hard_tanh(tanh(1/round(z)))")
    assert (finished.status, "has no real value at z = 0" in finished.err) == (2, True)


@pytest.mark.parametrize("formula", ["(z + 1e-300)^16", "asin(sin(10^110))*z", "z*1e1000", "floor(z) + ceil(-z) + z"])
@pytest.mark.parametrize("form", ["text", "latex"])
def test_an_odd_formula_is_derived(formula, form, run):
    finished = run("derive", "hidden", formula, "--format", form)
    assert finished.status == 0, finished.err
    assert "Typed" not in finished.out


@pytest.mark.parametrize(("activation", "noise"), [("He30", 0.1), ("z^100", 0.1), ("z^100", 0), ("He30", 0)])
def test_solve_refuses_a_layer_that_is_too_steep(activation, noise, run, write):
    finished = run("solve", model(write, activation, noise))
    assert (finished.status, "too steep" in finished.err) == (3, True)


@pytest.mark.parametrize("alpha", ["1e309", "erfc(30)"])
def test_solve_refuses_a_width_beyond_floats(alpha, run, write):
    finished = run("solve", model(write, "abs", alpha=alpha))
    assert (finished.status, "A width" in finished.err) == (2, True)


def test_solve_says_to_rescale_an_output_beyond_floats(run, write):
    finished = run("solve", model(write, "z*1e1000"))
    assert (finished.status, "rescale the model" in finished.err) == (3, True)


def test_a_signal_below_the_range_of_floats_leaves_the_prior_variance(run, write):
    found = run("solve", model(write, "z/cosh(300) - 1", noise=1, alpha="1e-100"), "--digits", 4, "--json").json
    assert float(found["mmse"]["value"]) == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize("formula", [*ODD, "acosh(cosh(3/2 - z))", "z/(1 - exp(-z))"])
@pytest.mark.parametrize("method", ["certified", "float"])
def test_no_command_crashes_on_a_known_oddity(formula, method, run, write):
    options = "--method", method, "--time-budget", 3
    assert_answered_or_refused(run("expect", formula, *options))
    assert_answered_or_refused(run("solve", model(write, formula), *options))
    for q in (0.5, 1):
        assert_answered_or_refused(run("eval", "hidden", formula, "--q", q, "--r", 1, "--rho", 1, *options))


@pytest.mark.parametrize("seed", [*range(16), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(16, 300))])
def test_no_generated_command_crashes(seed, run, tmp_path):
    words = command(seed, tmp_path / "model.toml")
    assert_answered_or_refused(run(*words, *["--time-budget", 0.3] * (words[0] != "derive")))
