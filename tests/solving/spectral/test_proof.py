"""Each lemma of docs/weights.md where it is nearest to failing, and what `solve` claims with it."""

from fractions import Fraction

import numpy as np
import pytest
import sympy as sp
from flint import arb

import symglm as sg
from symglm import Layer, Model
from symglm.formula.precision import working_precision
from symglm.inputs.weights import as_weights
from symglm.solving.ball_chain import BallChain
from symglm.solving.chain import Chain
from symglm.solving.landscape import find_branches
from symglm.solving.moves import UndecidedError
from symglm.solving.spectral import ball_spectrum
from symglm.solving.spectral.bounds import Box, Corner
from symglm.solving.spectral.proof import Search, enclose
from symglm.solving.spectral.stage import Stage

# Three fixed points, of which the informed one is the best.
HARD = Model("rademacher", [Layer("z", 0.5, weights=[0, 0, 0.1, 1.9])], 0.01)
CURVED = Model("normal()", [Layer("relu", 2, weights=[0.5, 3]), Layer("z", 0.5, weights="orthogonal")], 0.1)


@pytest.fixture(autouse=True)
def precision():
    with working_precision(600):
        yield


def balls_of(model):
    return BallChain(Chain.of(model), "certified", 46)


@pytest.mark.parametrize("shape", [(8, 6), (5, 9)])
@pytest.mark.parametrize("bits", [12, 24, 60])
def test_rough_singular_vectors_still_enclose_the_means(shape, bits, monkeypatch):
    matrix = np.random.default_rng(bits).normal(size=shape) * np.geomspace(0.02, 1, shape[1])
    weights, alpha = as_weights(matrix), sp.Rational(*shape)
    exact = ball_spectrum._matrix_law(weights, alpha, 15)
    monkeypatch.setattr(ball_spectrum, "_ALWAYS_EXACT", 0)
    monkeypatch.setattr(ball_spectrum, "_VECTOR_BITS", bits)
    monkeypatch.setattr(ball_spectrum, "_TURNED", {})
    turned = ball_spectrum._matrix_law(weights, alpha, 15)
    for s in map(arb, (1e-9, 0.1, 3, 200)):
        for ball, true in zip((*turned.means(s), turned.log_det(s)), (*exact.means(s), exact.log_det(s)), strict=True):
            assert ball.contains(true) and 0 < ball.rad() < max(1e7 * 4.0**-bits, 1e-22)


def test_decimal_entries_are_taken_as_typed():
    found = sg.solve(Model("normal()", [Layer("z", weights=[[0.1]])], 0.01), digits=30)
    assert found.mmse.contains(Fraction(1, 2)) and found.mmse.radius < 1e-30


def test_the_tangent_encloses_a_direct_evaluation():
    stage = Stage(chain := balls_of(Model("rademacher", [Layer("z", 1, weights="orthogonal")], 1)), 0, 0.0)
    stage.message(None, arb(2), 1e-12)
    for step in (1e-9, -1e-6, 1e-4):
        continued = stage.message(None, arb(2 + step), 1e-3).variance
        direct = Stage(chain, 0, 0.0).message(None, arb(2 + step), 1e-14).variance
        assert continued.low <= direct.low <= direct.high <= continued.high < continued.low + 1e-10 + 1e4 * step**2
    assert stage.evaluations == 2


def test_more_knowledge_never_hurts():
    floats, random = balls_of(CURVED).floats, np.random.default_rng(0)
    for _ in range(10):
        less = random.uniform(-4, 5, 4)
        images = (
            floats.coordinates(floats.step(floats.state_at(x))) for x in (less, less + random.exponential(size=4))
        )
        assert np.all(np.diff(list(images), axis=0) >= -1e-12)


def test_boxes_keep_their_fixed_points_and_bound_their_cost():
    chain = balls_of(HARD)
    branches = find_branches(chain.floats).branches
    assert len(branches) == 3
    for branch in branches[:2]:
        (v, r), slack = branch.state, []
        for reach in (0.5, 1e-3):
            least = Corner.at(chain, False, chain.state_near([v * (1 + reach), r * (1 - reach)]))
            most = Corner.at(chain, True, chain.state_near([v * (1 - reach), r * (1 + reach)]))
            for corner in (least, most):
                corner.image(1e-6)
            assert Box(least, most).cost(arb(1e-6)).contains(branch.cost)
            for corner in (least, most):
                corner.sweep(1e-6)
            assert most.state[0] < v < least.state[0] and least.state[1] < r * (1 + 1e-14) < most.state[1] + 1e-9
            slack.append(branch.cost - float(Box(least, most).cost_floor(arb(1e-6))))
        assert 0 <= slack[1] < 0.01 and slack[0] >= 0


def test_an_unstable_point_is_not_enclosed():
    chain = balls_of(HARD)
    with pytest.raises(UndecidedError):
        enclose(chain, find_branches(chain.floats).branches[1], 5)


@pytest.mark.slow
def test_a_stable_point_that_is_not_the_best_gets_no_certificate():
    chain = balls_of(HARD)
    found = find_branches(chain.floats)
    assert found.uninformed.cost > found.best.cost
    box = enclose(chain, found.uninformed, 3)
    with pytest.raises(UndecidedError):
        Search(chain).best(box)


@pytest.mark.parametrize("model", [HARD, pytest.param(CURVED, marks=pytest.mark.slow)], ids=["hard phase", "relu"])
def test_a_proved_optimum_holds_the_floats(model):
    proved, rough = sg.solve(model, digits=6), sg.solve(model, method="float")
    for name, value in proved._values().items():
        assert value.grade == "certified" and value.contains(getattr(rough, name))


def test_a_stationary_point_is_certified_where_the_optimum_is_not():
    found = sg.solve(Model("normal()", [Layer("relu", 0.5, weights="orthogonal")]), digits=5)
    for value in (found.free_entropy, found.mmse, found.generalization_error):
        assert value.grade == "estimated" and "not proved global" in value.reason
    (point,) = (point for point in found.fixed_points if point.best)
    assert {value.grade for value in (point.free_entropy, point.mmse, *point.q, *point.r)} == {"certified"}
