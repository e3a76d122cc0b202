"""The bounds of docs/global-optimum.md hold, and the checker refuses what is false, whoever proposes it."""

from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest
from flint import arb

import symglm as sg
from symglm import Layer, Model
from symglm.analysis.lowering import on_tape
from symglm.formula.precision import working_precision
from symglm.methods.certified import advised
from symglm.proof.solve.bends import bends, twists
from symglm.proof.solve.chain import LOWER, UPPER, UndecidedError
from symglm.proof.solve.costs import cost_ceiling, cost_floor, cost_inside
from symglm.proof.solve.fronts import Front, StateBox
from symglm.proof.solve.optimum import Optimum, infinite_information, information, second_moments, uninformed_point
from symglm.proof.solve.quantities import error_near_steps
from symglm.proof.solve.stages import Stage
from symglm.proof.solve.thresholds import Bracket
from symglm.solving.chain import Chain
from symglm.solving.guided import exactly
from symglm.solving.landscape import chain_landscape
from symglm.solving.moves import Goal, advance, edge_probe
from symglm.solving.report import solution
from symglm.solving.search import GaussianSearch
from symglm.solving.solver import Solvers
from symglm.solving.spectral_guided import guided
from symglm.solving.transitions.events import KINDS, events
from symglm.solving.transitions.family import Family
from symglm.solving.transitions.polish import Polisher
from symglm.solving.transitions.witnesses import Witnesses
from tests.solving.by_hand import one_layer

BISTABLE = Model("rademacher", [Layer("z", "0.3"), Layer("z", 2)], noise="0.01")
# Its spinodal, information and algorithmic thresholds are at 0.124, 0.312 and 0.495.
CDMA = Model("rademacher", [Layer("z", "a")], noise="0.01")
# Weak recovery sets in at 1.36.
DOOR = Model("rademacher", [Layer("sign(abs(z) - 0.67449)", "a")])
TOLERANCE = arb("1e-12")


@pytest.fixture(autouse=True)
def precision():
    with working_precision(400), advised():
        yield


def guide(model, method="certified", **parameters):
    return guided(Chain.of(model.with_parameters(parameters)), method, 40)


def unchanged(link, v, r):
    return r


def front_at(chain, side, state):
    """As a split makes it."""
    box = StateBox(Front(chain.balls, LOWER), Front(chain.balls, UPPER))
    for index, cut in enumerate(chain.state_near(state)):
        box = box.halves(index, cut)[side == LOWER]
    return box.lower if side == LOWER else box.upper


def probe_at(chain, side, r):
    """One layer. Between this r and the one that its error gives, both margins have one sign."""
    state = chain.floats.with_errors_of(np.array([r]))
    state[1] = (r + chain.floats.step(state)[1]) / 2
    state[0] = (state[0] + chain.floats.step(state)[0]) / 2
    return chain.probe(side, chain.state_near(state), [TOLERANCE] * 2)


def test_the_certificate_is_refused_when_only_the_worse_branch_is_given():
    chain = guide(BISTABLE)
    found = chain_landscape(chain.floats)
    worse = found.uninformed
    assert worse.cost > found.best.cost
    misled = replace(found, branches=(worse,), best=worse, informed=worse)
    result = solution(Solvers("certified", 6, {chain.chain: misled}), chain.chain, 6, arb("1e-8"))
    for value in (result.free_entropy, result.mutual_information, result.mmse):
        assert value.grade == "estimated"
        assert "was not found, and may be better" in value.reason


@pytest.mark.parametrize("method", ["float", "mpmath"])
def test_an_estimate_cannot_reach_a_certified_value(method):
    chain = guide(CDMA, method, a=1)
    for certify in (Optimum, lambda balls: second_moments(balls, 5)):
        with pytest.raises(UndecidedError):
            certify(chain.balls)
    front = Front(guide(CDMA, a=1).balls, LOWER)
    with pytest.raises(UndecidedError):
        front.visit(chain.respond(0, front.corner, [TOLERANCE] * 2))


def test_corners_and_margins_cannot_be_set():
    chain = guide(CDMA, a=1)
    probe = probe_at(chain, LOWER, 1)
    for target, name in ((Front(chain.balls, LOWER), "corner"), (probe, "margins"), (probe.responses[0], "mmse")):
        with pytest.raises(FrozenInstanceError):
            setattr(target, name, getattr(target, name))


@pytest.mark.parametrize("side", [LOWER, UPPER])
def test_rough_steps_close_in_on_a_fixed_point_and_never_pass_it(side):
    chain, (_, v, r) = guide(CDMA, a="0.1"), one_layer(0.1, 0.01, 1)
    front = Front(chain.balls, side)
    for stage in [1, 0] * 25:
        front.visit(chain.respond(stage, front.corner, [arb("1e-4")] * 2))
    assert 0 < side * (front.corner[0] - v) < 1e-3 and 0 < side * (r - front.corner[1]) < 1e-3


def test_a_front_does_not_step_from_a_state_ahead_of_it():
    chain = guide(CDMA, a="0.4")
    with pytest.raises(UndecidedError):
        Front(chain.balls, LOWER).visit(chain.respond(0, chain.state_near([0.5, 30]), [TOLERANCE] * 2))


@pytest.mark.parametrize("hidden", ["z", "relu", "abs(z)", "sign(z)"])
def test_the_bounds_on_derivatives_hold(hidden):
    chain = guide(Model("gauss_bernoulli(p=0.2)", [Layer(hidden, 2), Layer("abs(z)", 1)], noise="0.05"), "float")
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
            bounds = bound(chain.balls, *(chain.state_near(at(t)) for t in range(length + 1)))
            assert np.all(np.abs(np.dot(weights, margins)) <= [float(each.upper()) for each in bounds])


@pytest.mark.parametrize("side", [LOWER, UPPER])
@pytest.mark.parametrize("count", [2, 3])
def test_a_slide_never_passes_a_fixed_point(side, count):
    """Just short of the fold, two fixed points are close together, and the margins are positive on both sides."""
    chain = guide(CDMA, a="0.49488" if side == LOWER else "0.124068")
    near, far = (b.state[1] for b in chain_landscape(chain.floats).branches[::side][:2])
    across, short, ahead = (
        [probe_at(chain, side, near + share * (far - near)) for share in np.linspace(*ends, count)]
        for ends in ((-3, 5), (-3, -2.95), (5, 5.05))
    )
    assert across[0].is_wall() and across[-1].is_wall()
    assert not front_at(chain, side, across[0].state).slide(*across)
    assert front_at(chain, side, ahead[0].state).slide(*ahead)
    assert not front_at(chain, side, short[0].state).slide(*ahead)
    assert front_at(chain, side, short[0].state).slide(*short)


def test_a_slide_does_not_take_the_margins_of_the_other_side():
    chain, (_, _, r) = guide(CDMA, a="0.1"), one_layer(0.1, 0.01, 1)
    probes = [probe_at(chain, UPPER, share * r) for share in (1.1, 1.11)]
    assert not front_at(chain, LOWER, probes[0].state).slide(*probes)


def test_a_front_leaves_the_edge_only_where_that_repels():
    stable, unstable = guide(DOOR, a="1.3"), guide(DOOR, a="1.5")
    # Beyond the unstable fixed point the margins are positive again.
    far = probe_at(stable, LOWER, 8)
    assert far.is_wall() and Front(stable.balls, LOWER).off_edge(far) is None
    near = edge_probe(unstable, unstable.balls.edge(LOWER), LOWER)
    assert Front(unstable.balls, LOWER).off_edge(near).corner[1] > 0


def test_the_cost_bounds_surround_each_fixed_point():
    chain = guide(BISTABLE)
    found = chain_landscape(chain.floats)
    for branch in found.branches[:2]:
        state, spread = np.array(branch.state), 1 + np.array([1e-4, 3e-4, -2e-4, -1e-4])
        box = StateBox(front_at(chain, LOWER, state * spread), front_at(chain, UPPER, state / spread))
        assert branch.cost - 1e-6 < cost_floor(box, TOLERANCE, unchanged) < branch.cost
        assert cost_inside(box, arb("1e-5")).contains(branch.cost)
        assert cost_ceiling(chain.balls, box.lower.corner[2:], TOLERANCE) > found.best.cost
    assert cost_floor(Optimum(chain.balls).boxes[0], arb("1e-6"), unchanged) < found.best.cost


def test_the_cost_bounds_hold_far_from_the_fixed_point():
    chain, (cost, v, r) = guide(CDMA, a="0.1"), one_layer(0.1, 0.01, 1)
    assert all(cost_ceiling(chain.balls, [arb(signal)], TOLERANCE) > cost for signal in (0, r / 2, 2 * r, 50))
    for lower, upper in (([v, r], [v / 2, 2 * r]), ([1, r / 2], [v, r]), ([1, r], [v / 9, r]), ([v, r / 2], [v, r])):
        box = StateBox(front_at(chain, LOWER, lower), front_at(chain, UPPER, upper))
        assert cost_floor(box, TOLERANCE, unchanged) < cost + 1e-11
        assert (cost_inside(box, arb(1)) + arb(0, 1e-11)).contains(cost)


def test_a_box_is_dropped_only_if_it_is_proved_worse():
    chain, (_, v, r) = guide(CDMA, a="0.3"), one_layer(0.3, 0.01, 1)
    optimum = Optimum(chain.balls)
    optimum.lower_ceiling([arb(r)], TOLERANCE)
    poorer, richer = optimum.split(optimum.boxes[0], 0, arb("1e-3"))
    assert not optimum.drop(poorer, TOLERANCE, unchanged) and not optimum.drop(poorer, None, unchanged)
    advance(chain, richer.lower, Goal.of(3))
    assert optimum.drop(richer, TOLERANCE, unchanged)
    assert optimum.point(5).layer_mmse[0].contains(v)


def test_no_optimum_is_claimed_where_the_cost_has_no_lower_bound():
    for output in (Layer("z", 2), Layer("A*relu(z)", 2, random={"A": "bernoulli(p=0.5)"})):
        with pytest.raises(UndecidedError, match="noiseless"):
            Optimum(guide(Model("normal()", [output])).balls)


def test_a_half_of_a_split_does_not_pass_for_the_uninformed_fixed_point():
    optimum = Optimum(guide(CDMA, a="0.4").balls)
    with pytest.raises(UndecidedError):
        uninformed_point(optimum.split(optimum.boxes[0], 0, arb("1e-3"))[1], 5)


def test_hidden_noise_cannot_be_skipped_in_the_mutual_information():
    chain = Chain.of(Model("normal()", [Layer("z + A", 1, random={"A": "normal()"}), Layer("z", 1)], noise=1))

    def optimum(part):
        return Solvers("certified", 5, {}).least_cost(5, arb("1e-7"), part).optimum

    assert information(optimum(chain), optimum(chain.given_signal(0)), 0, 5).grade == "certified"
    with pytest.raises(UndecidedError):
        information(optimum(chain), optimum(chain.given_signal(1)), 0, 5)


def test_a_discrete_output_has_no_infinite_information():
    with pytest.raises(UndecidedError):
        infinite_information(Stage(on_tape(sg.Channel("abs(z)/z"))), 5)


def test_the_error_near_a_step_is_bounded_without_its_integral():
    """For the sign it is 2·arccos(q)/π at ρ = 1."""
    chain, v = guide(Model("rademacher", [Layer("sign(z)", 1)])), arb(2) ** -80
    true = 1 - 2 * (1 - v).asin() / arb.pi()
    assert error_near_steps(chain.balls, v, arb("1e-20"), 5).contains(true)


def bracket(model, low, high):
    """With its chains: at the two ends, and throughout."""
    family, chains = Family(model, "a=0.01:9"), []

    def chain_over(one, other):
        chain = family.chain(exactly(one)) if one == other else family.between(exactly(one), exactly(other))
        chains.append(guided(chain, "certified", 40))
        return chains[-1].balls

    return Bracket(chain_over, arb(low), arb(high), 1), *chains


def passed(chain, side):
    advance(chain, front := Front(chain.balls, side), Goal.of(3))
    return front


@pytest.mark.parametrize("size", ["1 + (a > 1)", "1 + floor(a)", "1 + abs(a - 1)"])
def test_a_switch_in_a_width_or_in_the_noise_is_not_read_at_the_midpoint(size):
    _, *ends, throughout = bracket(Model("normal()", [Layer("z", size)], noise=size), 0.875, 1.25)
    for end in ends:
        assert throughout.widths[1].contains(end.widths[1]) and throughout.balls.noise.contains(end.balls.noise)
    assert throughout.widths[1].contains(1) and throughout.widths[1].rad() < 1


def test_witnesses_made_by_hand_prove_a_jump():
    checker, low, high, throughout = bracket(CDMA, 0.49, 0.5)
    found = checker.algorithmic(probe_at(throughout, LOWER, 4), probe_at(low, UPPER, 1.7), passed(high, LOWER))
    assert found.grade == "certified" and found.contains("0.494883639856306")


@pytest.mark.parametrize(
    ("low", "stop", "failure"),
    [(0.45, 1.5, "get through"), (0.55, 1.5, "exist just before"), (0.55, np.inf, "not beyond the fixed point")],
)
def test_no_jump_is_proved_where_there_is_none(low, stop, failure):
    checker, low, high, throughout = bracket(CDMA, low, low + 0.01)
    barrier = probe_at(low, UPPER, stop) if stop < np.inf else low.probe(UPPER, low.balls.edge(UPPER), [None] * 2)
    with pytest.raises(UndecidedError, match=failure):
        checker.algorithmic(probe_at(throughout, LOWER, 6), barrier, passed(high, LOWER))


def test_a_split_front_proves_no_jump():
    checker, low, high, throughout = bracket(CDMA, 0.45, 0.46)
    with pytest.raises(UndecidedError, match="may not bound"):
        checker.algorithmic(probe_at(throughout, LOWER, 6), probe_at(low, UPPER, 1.5), front_at(high, LOWER, [0, 50]))


def test_a_steep_but_continuous_change_has_no_wall():
    checker, low, high, throughout = bracket(Model("normal()", [Layer("z", "a")], noise="0.01"), 0.75, 1.25)
    with pytest.raises(UndecidedError, match="no wall"):
        checker.algorithmic(probe_at(throughout, LOWER, 10), probe_at(low, UPPER, 5), passed(high, LOWER))


def test_no_exchange_is_proved_where_one_fixed_point_stays_the_best():
    checker, *ends, throughout = bracket(CDMA, 0.35, 0.36)
    searches = [GaussianSearch(chain, chain_landscape(chain.floats).branches) for chain in ends]
    for search in searches:
        search.best(2, arb("1e-4"))
    with pytest.raises(UndecidedError, match="not shown to change"):
        checker.information(probe_at(throughout, UPPER, 1.5), *(search.optimum for search in searches))


@pytest.mark.parametrize(("blind", "failure"), [(1, "growth rate"), (0, "symmetry")])
def test_no_weak_recovery_is_proved_where_the_blind_point_stays_stable(blind, failure):
    checker, low, high, _ = bracket(DOOR, 1.2, 1.25)
    above, below = low.probe(UPPER, low.balls.edge(LOWER if blind else UPPER), [None] * 2), Front(high.balls, LOWER)
    falling = edge_probe(low, above.state, UPPER) if blind else above
    rising = probe_at(high, LOWER, 8) if blind else high.probe(LOWER, below.corner, [None] * 2)
    with pytest.raises(UndecidedError, match=failure):
        checker.weak_recovery(blind, above, falling, below, rising)


@pytest.mark.parametrize("kind", KINDS[:3])
def test_a_misplaced_threshold_is_not_proved(kind):
    family = Family(CDMA, "a=0.1:1")
    (event,), polisher = events(family, (kind,)), Polisher(family, "certified", 14)
    found = polisher.polished(event)
    # On this side of a fold the fixed point is gone, so the refusal is quick.
    shift = arb("-1e-12" if kind == "spinodal" else "1e-12")
    with pytest.raises(UndecidedError):
        Witnesses(polisher, event, replace(found, value=found.value + shift), 13, 13).certify(kind)


def test_the_proof_of_a_fold_does_not_certify_an_information_threshold():
    family = Family(CDMA, "a=0.1:0.2")
    (event,), polisher = events(family, ("spinodal",)), Polisher(family, "certified", 14)
    with pytest.raises(UndecidedError):
        Witnesses(polisher, event, polisher.polished(event), 13, 13).certify("information")


def test_a_symmetry_that_is_only_nearly_exact_is_not_proved():
    model = Model("discrete({-1: 1/2, 1 + 1e-30: 1/2})", [Layer("sign(abs(z) - 0.67449)", "a")])
    (found,) = sg.thresholds(model, "a=1.3:1.4", kinds="weak_recovery", digits=5).thresholds
    assert found.at.grade == "estimated"
    assert "symmetry" in found.at.reason
