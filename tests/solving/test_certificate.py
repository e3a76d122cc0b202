"""The bounds of docs/global-optimum.md hold, and the proofs refuse what is false."""

from dataclasses import replace

import numpy as np
import pytest
from flint import arb

import symglm as sg
from symglm import Layer, Model
from symglm.formula.precision import working_precision
from symglm.solving.ball_chain import BallChain
from symglm.solving.bends import bends, twists
from symglm.solving.chain import Chain
from symglm.solving.cost_bounds import cost_ceiling, cost_floor, cost_inside
from symglm.solving.fronts import LOWER, UPPER, Box, Front, foothold
from symglm.solving.landscape import chain_landscape
from symglm.solving.moves import UndecidedError
from symglm.solving.report import Reporter
from symglm.solving.transitions.events import KINDS, events
from symglm.solving.transitions.family import Family
from symglm.solving.transitions.polish import Polisher
from symglm.solving.transitions.proofs import Proof

BISTABLE = Model("rademacher", [Layer("z", "0.3"), Layer("z", 2)], noise="0.01")
CDMA = Model("rademacher", [Layer("z", "a")], noise="0.01")
TOLERANCE = arb("1e-12")


@pytest.fixture(autouse=True)
def precision():
    with working_precision(400):
        yield


def balls(model, method="certified"):
    return BallChain(Chain.of(model), method, 40)


def test_the_certificate_is_refused_when_only_the_worse_branch_is_given():
    chain = balls(BISTABLE)
    found = chain_landscape(chain.floats)
    worse = found.uninformed
    assert worse.cost > found.best.cost
    misled = replace(found, branches=(worse,), best=worse, informed=worse)
    solution = Reporter(chain.chain, misled, "certified", 6).solution(6, arb("1e-8"))
    for value in (solution.free_entropy, solution.mutual_information, solution.mmse):
        assert value.grade == "estimated"
        assert "was not found, and may be better" in value.reason


@pytest.mark.parametrize("hidden", ["z", "relu", "abs(z)", "sign(z)"])
def test_the_bounds_on_derivatives_hold(hidden):
    chain = balls(Model("gauss_bernoulli(p=0.2)", [Layer(hidden, 2), Layer("abs(z)", 1)], noise="0.05"), "float")
    floats, random = chain.floats, np.random.default_rng(1)
    for _ in range(3):
        start = np.concatenate([1 / (floats.rho * random.uniform(0.1, 0.8, 2)), random.uniform(1, 20, 2)])
        speed = start * random.uniform(0.005, 0.02, 4) * random.choice([-1, 1], 4)
        turn = speed * random.uniform(-0.1, 0.1, 4)
        for curvature, weights, bound in (
            (0, [4, -8, 4], bends),
            (turn, np.array([-1, 3, -3, 1]) / (2 / 3) ** 3, twists),
        ):

            def at(t, start=start, speed=speed, curvature=curvature):
                return (start + t * speed + t * t * curvature) ** np.repeat([-1, 1], 2)

            length = len(weights) - 2
            states = [at(t) for t in np.linspace(0, length, len(weights))]
            margins = [(floats.step(x) - x) * np.concatenate([[1, 1], x[:2] ** 2]) for x in states]
            bounds = bound(chain, *(chain.state_near(at(t)) for t in range(length + 1)))
            assert np.all(np.abs(np.dot(weights, margins)) <= [float(each.upper()) for each in bounds])


@pytest.mark.parametrize("side", [LOWER, UPPER])
@pytest.mark.parametrize("count", [2, 3])
def test_a_slide_never_passes_a_fixed_point(side, count):
    """Just short of the fold, two fixed points are close together, and the margins are positive on both sides."""
    chain = balls(CDMA.with_parameters({"a": "0.49488" if side == LOWER else "0.124068"}))
    near, far = (np.array(b.state) for b in chain_landscape(chain.floats).branches[::side][:2])

    def hold(share):
        """Between the r that v gives and the r that gives v, both margins have one sign."""
        state = chain.floats.with_errors_of((near + share * (far - near))[1:])
        state[1] = (state[1] + chain.floats.step(state)[1]) / 2
        return foothold(chain, side, chain.state_near(state), [TOLERANCE] * 2)

    across, short = ([hold(share) for share in np.linspace(*ends, count)] for ends in ((-3, 5), (-3, -2.95)))
    assert all(margin > 0 for each in (across[0], across[-1]) for margin in each.margins)
    assert not Front(chain, side, list(across[0].state)).slide(*across)
    assert Front(chain, side, list(short[0].state)).slide(*short)


def test_the_cost_bounds_surround_each_fixed_point():
    chain = balls(BISTABLE)
    found = chain_landscape(chain.floats)
    for branch in found.branches[:2]:
        state, spread = np.array(branch.state), 1 + np.array([1e-4, 3e-4, -2e-4, -1e-4])
        box = Box(
            Front(chain, LOWER, chain.state_near(state * spread)), Front(chain, UPPER, chain.state_near(state / spread))
        )
        assert branch.cost - 1e-6 < cost_floor(box, TOLERANCE) < branch.cost
        assert cost_inside(box, arb("1e-5")).contains(branch.cost)
        assert cost_ceiling(chain, box.lower.corner[2:], TOLERANCE) > found.best.cost
    assert cost_floor(Box.whole(chain), arb("1e-6")) < found.best.cost


@pytest.mark.parametrize("kind", KINDS[:3])
def test_a_misplaced_threshold_is_not_proved(kind):
    family = Family(CDMA, "a=0.1:1")
    (event,), polisher = events(family, (kind,)), Polisher(family, "certified", 14)
    found = polisher.polished(event)
    # On this side of a fold the fixed point is gone, so the refusal is quick.
    shift = arb("-1e-12" if kind == "spinodal" else "1e-12")
    with pytest.raises(UndecidedError):
        Proof(polisher, event, replace(found, value=found.value + shift), 13).prove(kind)


def test_the_proof_of_a_fold_does_not_certify_an_information_threshold():
    family = Family(CDMA, "a=0.1:0.2")
    (event,), polisher = events(family, ("spinodal",)), Polisher(family, "certified", 14)
    with pytest.raises(UndecidedError):
        Proof(polisher, event, polisher.polished(event), 13).prove("information")


def test_a_symmetry_that_is_only_nearly_exact_is_not_proved():
    model = Model("discrete({-1: 1/2, 1 + 1e-30: 1/2})", [Layer("sign(abs(z) - 0.67449)", "a")])
    (found,) = sg.thresholds(model, "a=1.3:1.4", kinds="weak_recovery", digits=5).thresholds
    assert found.at.grade == "estimated"
    assert "symmetry" in found.at.reason
