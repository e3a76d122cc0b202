"""Each short way gives the numbers of plain nested quadrature, and a solver may ask for any point."""

import math
from itertools import pairwise

import pytest

import symglm as sg
from symglm.methods.floats import counts, kernel, nested, noiseless, scalar

DROPOUT = sg.Channel("A*tanh(relu(z))", {"A": "bernoulli(p=0.8)"})


@pytest.mark.parametrize(
    "source, q, v, noise",
    [
        (sg.Channel("relu"), 0.85, 0.15, 0.03),
        (sg.Channel("relu"), 0.009, 0.991, 3e-7),
        (sg.Channel("relu"), 1, 1e-6, 1e-4),
        (sg.Channel("max(z, z/100)"), 104, 35, 0.11),
        (sg.Channel("abs"), 0.7, 0.3, 0.05),
        (sg.Channel("hard_tanh"), 0.6, 0.4, 0.2),
        (sg.Channel("sign(z - 1)"), 0.9, 0.1, 0),
        (sg.Channel("sign(z)"), 0.2, 0.8, 0.5),
        (sg.Channel("tanh"), 0.6, 0.4, 0.2),
        (sg.Channel("z^2"), 0, 1, 1e-6),
        (sg.Channel("elu"), 0.5, 0.5, 1e-7),
        (DROPOUT, 0.5, 0.5, 1e-6),
        (DROPOUT, 0.5, 0.5, 0),
        (sg.Channel("max(z, -2*z)"), 0.5, 0.5, 0),
        (sg.Channel("poisson(rate=relu(z))"), 0.5, 0.5, 0),
        (sg.Distribution("rademacher(p=0.9)"), 0, 0, 0.3),
        (sg.Distribution("gauss_bernoulli(p=0.3, mean=1)"), 0, 0, 1e-4),
    ],
    ids=str,
)
def test_short_ways(source, q, v, noise, monkeypatch):
    quick = kernel(source).observe(q, v, noise)
    plain = {"quickest": nested.noisy, "_NOISELESS": noiseless.noiseless, "_COUNTS": counts.apart}
    for name, way in (plain | dict.fromkeys(("polygon", "mixture"), lambda _: None)).items():
        monkeypatch.setattr(scalar, name, way)
    assert quick == pytest.approx(kernel(source).observe(q, v, noise), rel=2e-11, abs=0)


@pytest.mark.parametrize("law", ["rademacher", "gauss_bernoulli(p=0.1)", "discrete({-1: 1/4, 0: 1/4, 3: 1/2})"])
def test_a_prior_at_any_signal(law):
    found = [kernel(sg.Distribution(law)).observe(0.0, 0.0, 10.0**-k / 3) for k in [*range(-10, 31, 2), 31]]
    informations, errors, _ = zip(*found, strict=True)
    assert all(after >= before * (1 - 1e-13) for before, after in pairwise(informations))
    assert list(errors) == sorted(errors, reverse=True)


@pytest.mark.parametrize("noise", [1e-25, 1e-12, 2.0])
@pytest.mark.parametrize("v", [5e-25, 1e-30])
def test_hard_tanh_at_the_floor_of_the_solver(v, noise):
    _, mmse, fisher = kernel(sg.Channel("hard_tanh")).observe(0.5, v, noise)
    inside = math.erf(1)
    assert (mmse, fisher) == pytest.approx((inside * v * noise / (v + noise), inside / (v + noise)), rel=1e-5, abs=0)


def test_distant_atoms_keep_their_entropy_under_tiny_noise():
    information = kernel(sg.Distribution("discrete({-1: 1/4, 0: 1/4, 3: 1/2})")).observe(0.0, 0.0, 5e-23)[0]
    assert information == pytest.approx(1.5 * math.log(2), rel=1e-13)


@pytest.mark.parametrize("noise", [1e15, 2e26, 1e90])
def test_a_faint_observation(noise):
    """For ReLU at q = ρ/2, E Φ(m/√v)² = 1/3."""
    relu = kernel(sg.Channel("relu"))
    variance = relu.observe(0.25, 0.25, math.inf)[1]
    expected = variance / (2 * noise), variance, 1 / (3 * noise)
    assert relu.observe(0.25, 0.25, noise) == pytest.approx(expected, rel=1e-9, abs=0)
