"""Work that reaches no checkpoint is stopped all the same."""

import time
import weakref
from functools import partial

import pytest
import sympy as sp
from flint import arb

import symglm as sg
from symglm import limits
from symglm.algebra.effort import enforced_budget, limited_effort
from symglm.errors import OutOfTimeError
from symglm.methods import scalars
from symglm.methods.certified import advised
from symglm.methods.refinement import refine
from symglm.proof.value import estimated
from symglm.runtime import time_budget
from symglm.solving import landscape


def endless_algebra(*_):
    return sp.expand(sp.Add(*sp.symbols("a:z")) ** 12)


@pytest.mark.parametrize("block", [limited_effort, advised])
def test_the_budget_holds_inside_one_call_of_sympy(block):
    with pytest.raises(OutOfTimeError, match="time budget ran out"), time_budget(0.01), block():
        endless_algebra()


def test_the_budget_of_a_solve_holds_between_checkpoints(monkeypatch):
    monkeypatch.setattr(landscape, "census", endless_algebra)
    with pytest.raises(OutOfTimeError):
        sg.solve(sg.Model("normal()", [sg.Layer("z", 1)], noise=1), time_budget=0.01)


@pytest.mark.parametrize("call", [partial(sg.expect, "z"), partial(sg.psi_hidden, "z", 0, 1, 1)])
def test_the_budget_covers_the_check_of_the_input(call, monkeypatch):
    monkeypatch.setattr(scalars, "check_channel", endless_algebra)
    with pytest.raises(OutOfTimeError):
        call(time_budget=0.01)


def test_an_interruption_keeps_the_best_result():
    passes = iter([lambda: {"mean": estimated(arb(1, 0.01), 15)}, endless_algebra])

    def compute(_):
        with advised():
            return next(passes)()

    with pytest.raises(OutOfTimeError) as raised, time_budget(0.01), enforced_budget():
        refine(compute, dict, {"mean": None}, 15)
    assert raised.value.result["mean"].contains(1)


def test_an_interruption_is_not_lost_in_the_callback_of_a_weak_reference():
    def idle(seconds):
        for _ in range(100 * seconds):
            time.sleep(0.01)

    with pytest.raises(OutOfTimeError), time_budget(0.01), enforced_budget():
        weakref.finalize(set(), idle, 1)
        idle(30)


def test_an_inner_limit_does_not_swallow_an_outer_one(monkeypatch):
    monkeypatch.setattr(limits, "ANALYSIS_SECONDS", 0.1)
    with pytest.raises(sg.InputError, match="too intricate"), limited_effort():
        try:
            with limited_effort(1000):
                endless_algebra()
        except sg.InputError:
            pytest.fail("The inner block took the outer one's interruption.")


def test_a_comparison_that_sympy_cannot_make_is_refused_and_other_faults_are_not_hidden():
    with pytest.raises(sg.InputError, match="to compare"), limited_effort():
        sp.asin(sp.sin(10**110))
    with pytest.raises(AttributeError), limited_effort():
        sp.S.One.no_such_attribute()
