"""Models with given spectra against log-determinants, dnner, and the solver for Gaussian weights."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from flint import arb, fmpq, fmpq_mat
from scipy import stats

import symglm as sg
from symglm import Layer, Model
from symglm.formula.precision import working_precision
from symglm.solving.chain import Chain
from symglm.solving.landscape import chain_landscape
from symglm.solving.spectral_floats import floats_of
from symglm.solving.spectrum import Spectrum

RANDOM = np.random.default_rng(0)
MATRICES = {
    "tall": RANDOM.normal(size=(9, 5)),
    "wide": RANDOM.normal(size=(4, 11)) / 30,
    "rank 2": RANDOM.integers(-3, 4, (6, 2)) @ RANDOM.integers(-3, 4, (2, 7)) * 1.0,
    "large and rank-deficient": RANDOM.normal(size=(40, 20)) @ RANDOM.normal(size=(20, 36)) / 20,
}
M = np.random.RandomState(42).randn(100, 50) / np.sqrt(50)
A = {"A": "normal(var=0.01)"}
OUTPUTS = [("z", None, 0.01), ("sign(z + A)", A, 0), ("max(z + A, 0)", A, 0)]


def exact_information(matrix, ratio):
    """ln det(1 + ratio·MᵀM)/(2n), in rationals."""
    exact = fmpq_mat(*matrix.shape, [fmpq(*entry.as_integer_ratio()) for entry in matrix.flat])
    count = matrix.shape[1]
    identity = fmpq_mat(np.eye(count, dtype=int).tolist())
    with working_precision(2000):
        value = arb((identity + ratio * exact.transpose() * exact).det()).log() / (2 * count)
        return Fraction(value.str(500, radius=False))


@pytest.mark.parametrize("method", ["certified", "float"])
@pytest.mark.parametrize("name", MATRICES)
def test_one_affine_layer_is_a_log_determinant(name, method):
    model = Model("normal(mean=3, var=2)", [Layer("1 - 3*z", weights=MATRICES[name])], 0.1)
    found = sg.solve(model, method=method).mutual_information
    assert found.contains(exact_information(MATRICES[name], 180)) and found.radius < 1e-12 * found.mid
    assert found.grade == ("certified" if method == "certified" else "estimated")


@pytest.mark.parametrize(
    ("weights", "alpha", "information", "mmse"),
    [
        ("orthogonal", 3, "log(5)/2", "1/5"),
        ("orthogonal", "1/4", "log(5)/8", "4/5"),
        ([0, 0.5, 2], 1, "log(27)/6", "13/27"),
    ],
)
def test_forty_digits_for_listed_spectra(weights, alpha, information, mmse):
    found = sg.solve(Model("normal()", [Layer("z", alpha, weights=weights)], 0.25), digits=40)
    for value, expected in ((found.mutual_information, information), (found.mmse, mmse)):
        assert value.contains(expected) and value.radius < 1e-40 and value.grade == "certified"
    assert not found.covered_by_theorem and "conjecture" in found.theorem


@pytest.mark.parametrize("shape", [(4, 8), (8, 8)])
def test_a_noiseless_output_has_the_entropy_of_its_covariance(shape):
    matrix = np.random.default_rng(1).normal(size=shape)
    found = sg.solve(Model("normal()", [Layer("z", weights=matrix)]), method="float")
    entropy = np.linalg.slogdet(2 * np.pi * np.e * matrix @ matrix.T)[1] / 16
    assert float(found.free_entropy) == pytest.approx(-entropy, abs=1e-10) and found.free_entropy.radius < 1e-9
    assert (float(found.mmse), float(found.mutual_information)) == (pytest.approx(1 - shape[0] / 8), math.inf)


def test_three_affine_layers_of_a_thousand_inputs():
    random, gaps = np.random.default_rng(1), []
    for _ in range(5):
        # A product of Gaussian matrices is orthogonally invariant, and far from Gaussian.
        shapes = (400, 300, 1000), (500, 400, 400), (200, 200, 500)
        matrices = [random.normal(size=(a, b)) @ random.normal(size=(b, c)) / math.sqrt(b * c) for a, b, c in shapes]
        model = Model("normal()", [Layer("z", weights=matrix) for matrix in matrices], 0.1)
        whole = np.linalg.multi_dot(matrices[::-1])
        exact = np.linalg.slogdet(np.eye(200) + whole @ whole.T / 0.1)[1] / 2000
        gaps.append(float(sg.solve(model, method="float").mutual_information) - exact)
    assert abs(np.mean(gaps)) < stats.t.isf(stats.norm.sf(3), 4) * stats.sem(gaps) < 0.002
    gaussian = Model("normal()", [Layer("z", layer.alpha) for layer in model.layers], 0.1)
    assert float(sg.solve(gaussian, method="float").mutual_information) > exact + 0.02


@pytest.mark.parametrize(
    ("prior", "published"),
    [
        ("normal()", (2.501166, 0.897281, 2.021801)),
        # dnner's test has 0.692927 for the sign, where its iteration has stuck at an MMSE of 0. This is its ML-VAMP.
        ("rademacher", (0.693147, 0.692904, 0.693147)),
        ("gauss_bernoulli(p=0.2)", (0.890864, 0.559198, 0.799361)),
    ],
)
def test_the_values_in_the_tests_of_dnner(prior, published):
    models = (Model(prior, [Layer(formula, random=random, weights=M)], noise) for formula, random, noise in OUTPUTS)
    found = [float(sg.solve(model, method="float").mutual_information) for model in models]
    assert found == pytest.approx(published, abs=1e-6)


@pytest.mark.parametrize(
    ("prior", "hidden", "output", "entropy"),
    [
        ("normal()", ("relu", None), OUTPUTS[0], 0.527287332049517),
        ("normal()", ("hard_tanh", None), OUTPUTS[0], 0.6876178220205857),
        ("gauss_bernoulli(p=0.3)", ("relu(z + A)", A), OUTPUTS[2], 0.2905569933602481),
        ("normal()", ("hard_tanh(z + A)", A), OUTPUTS[2], 0.6003957988580066),
    ],
)
def test_two_layers_against_the_entropy_of_dnner(prior, hidden, output, entropy):
    layers = [
        Layer(hidden[0], 1.5, random=hidden[1], weights=[0.2, 1, 1.5, 4]),
        Layer(output[0], 0.5, random=output[1], weights=[0, 0, 0, 0.5, 1, 2.5]),
    ]
    found = sg.solve(Model(prior, layers, output[2]), method="float")
    assert -float(found.free_entropy) == pytest.approx(entropy, rel=1e-8)


@pytest.mark.parametrize(
    "model",
    [
        Model("rademacher", [Layer("z", 0.5)], 0.01),
        Model("normal(mean=1)", [Layer("relu", 2), Layer("sign(z + A)", 0.75, random=A)]),
    ],
    ids=["three fixed points", "two layers"],
)
def test_the_gaussian_spectrum_gives_the_gaussian_formula(model):
    chain = Chain.of(model)
    spectral = replace(chain, spectra=tuple(Spectrum(None, layer.alpha) for layer in model.layers))
    ours, theirs = (chain_landscape(floats_of(each)) for each in (spectral, chain))
    assert ours.mutual_information == pytest.approx(theirs.mutual_information, rel=1e-10)
    for one, other in zip(ours.branches, theirs.branches, strict=True):
        assert (one.free_entropy, *one.layer_mmse) == pytest.approx((other.free_entropy, *other.layer_mmse), rel=1e-7)


def test_a_rotation_between_gaussian_layers_changes_nothing():
    plain = [Layer("z + A", 2, random={"A": "normal()"}), Layer("z", 0.25)]
    rotated = [plain[0], Layer("z", 1, weights="orthogonal"), plain[1]]
    one, other = (sg.solve(Model("rademacher", layers, 0.1), digits=8) for layers in (plain, rotated))
    for name in ("free_entropy", "mutual_information", "mmse", "mmse_amp", "generalization_error"):
        first, second = getattr(one, name), getattr(other, name)
        assert abs(first.mid - second.mid) <= first.radius + second.radius < 2e-8 and second.grade == "certified"


def test_a_sweep_over_the_width():
    line = sg.sweep(Model("normal()", [Layer("z", "a", weights="orthogonal")], 1), {"a": "0.25,0.5,1,2"})
    assert line.column("mmse") == pytest.approx([7 / 8, 3 / 4, 1 / 2, 1 / 2])


def test_without_noise_the_thresholds_of_compressed_sensing_ignore_the_spectrum():
    model = Model("gauss_bernoulli(p=0.4)", [Layer("z", "a", weights="orthogonal")])
    found = {each.kind: float(each.at) for each in sg.thresholds(model, {"a": "0.3:0.7"}, method="float").thresholds}
    assert found == pytest.approx({"information": 0.4, "spinodal": 0.4, "algorithmic": 0.589246001}, abs=1e-8)


@pytest.mark.slow
def test_the_best_point_jumps_at_the_information_threshold():
    model = Model("rademacher", [Layer("z", 0.5, weights=[0, 0, 0.1, 1.9])], "d")
    found = sg.thresholds(model, {"d": "0.001:0.1"}, method="float").thresholds
    assert [each.kind for each in found] == ["algorithmic", "information", "spinodal"]
    before, after = sg.sweep(model, {"d": [float(found[1].at) + step for step in (-1e-7, 1e-7)]}).column("mmse")
    assert before < 0.01 and after > 0.4


def test_a_door_behind_a_wide_orthogonal_matrix_is_solved_below_weak_recovery():
    """Nothing is learnt, so the information is the entropy of the labels."""
    model = sg.Model("normal()", [sg.Layer("sign(abs(z) - 1)", "1/2", weights="orthogonal")])
    inside = math.erf(math.sqrt(0.5))
    entropy = -inside * math.log(inside) - (1 - inside) * math.log(1 - inside)
    assert float(sg.solve(model, digits=6).mutual_information) == pytest.approx(entropy / 2, rel=1e-6)
