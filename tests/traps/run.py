"""Puts the cases FIRST to LAST to symglm and to the judge: python -m tests.traps.run FIRST LAST.

It prints a line for each notable case, then the counts, and exits with status 1 if symglm was at fault.
It uses only the public names of symglm, so it runs against any version.
"""

import argparse
import math
import signal
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import symglm as sg
from tests.traps import judge
from tests.traps.generator import Case, case

FAULTS = ("false", "undefined", "crash")
OUTCOMES = ("right", "invalid", "refused", "time-out", "unjudged", *FAULTS)
LEGEND = """right: certified, and the judge agrees      false: certified, and the judge disagrees
invalid: refused, and has no real value     undefined: certified, but has no real value on an interval
refused: no certificate for the digits      unjudged: certified, and the judge cannot tell"""
SECONDS, JUDGE_SECONDS = 2, 30
# A judge that is less sure than this, relative to 1 + |value|, confirms nothing.
COARSEST = 5e-3


class Trial(NamedTuple):
    seed: int
    outcome: str
    remark: str
    seconds: float


class _OutOfTime(BaseException):
    """Not an Exception, so that no handler of symglm or SymPy swallows it."""


@contextmanager
def _cpu_limit(seconds):
    """Raises TimeoutError. The signal repeats, and python-flint may have turned it into another error."""
    signals = []

    def stop(*_):
        signals.append(True)
        raise _OutOfTime

    before = signal.signal(signal.SIGPROF, stop)
    try:
        try:
            signal.setitimer(signal.ITIMER_PROF, seconds, 0.5)
            yield
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
            signal.signal(signal.SIGPROF, before)
    except (_OutOfTime, Exception):
        if signals:
            raise TimeoutError from None
        raise


def _answer(asked, method):
    """The value or None, and the refusal or None. The best result of a refusal is a claim too."""
    field, compute = {
        "mean": (None, sg.expect),
        "second moment": ("rho_out", partial(sg.psi_hidden, q=0, r=0, rho=1)),
        "entropy": ("psi", partial(sg.psi_output, q=0, rho=1, noise=0)),
        "slope": ("dpsi_dq", partial(sg.psi_output, q=1, rho=1, noise="1/2")),
    }[asked.question]
    try:
        result, refusal = compute(sg.Channel(asked.text, asked.random), digits=asked.digits, method=method), None
    except (sg.InputError, sg.AccuracyError) as error:
        result, refusal = getattr(error, "result", None), f"{type(error).__name__}: {error}"
    return getattr(result, field, None) if field else result, refusal


def truth_of(asked, precise=False):
    """What symglm should answer. Raises judge.UndefinedError."""
    try:
        with _cpu_limit(JUDGE_SECONDS):
            if asked.question == "entropy":
                entropy = judge.entropy(asked.text, precise)
                return entropy._replace(value=-entropy.value)
            if asked.question == "slope":
                return judge.mean_square_slope(asked.text, precise)
            return judge.moment(asked.text, asked.random, 1 if asked.question == "mean" else 2, precise)
    except TimeoutError:
        return judge.Truth(0, math.inf)


def _compare(value, truth):
    mid = float(value.mid)
    gap = 0 if mid == truth.value else abs(mid - truth.value)
    is_sure = truth.error < COARSEST * (1 + abs(truth.value))
    if gap > float(value.radius) + truth.error and (is_sure or math.isfinite(gap)):
        return "false"
    return "right" if is_sure else "unjudged"


def verdict(asked, value, refusal=None, is_estimate=False):
    """The outcome, and a remark. Whatever floats do not confirm is read again in mpmath, and remarked on."""
    is_claim = value is not None and (not refusal if is_estimate else value.grade == "certified")
    is_claim = is_claim and math.isfinite(value.radius)
    try:
        truth = truth_of(asked)
        if not is_claim:
            return "refused", refusal or str(value)
        outcome, remark = _compare(value, truth), ""
        if outcome != "right":
            remark = f"{value}; floats {truth.value:.9g} ± {truth.error:.1g}"
            truth = truth_of(asked, precise=True)
            remark += f"; mpmath {truth.value:.9g} ± {truth.error:.1g}"
            if (second := _compare(value, truth)) != "unjudged":
                outcome = second
    except judge.UndefinedError as place:
        return ("undefined", f"{value}; no value at {place}") if is_claim else ("invalid", refusal or "")
    except Exception as error:
        return "unjudged", f"{value}; the judge failed: {error!r}"
    if refusal and outcome == "right":
        return "refused", refusal
    return outcome, remark


def trial(seed, seconds=SECONDS, method="certified"):
    asked, start = case(seed), time.process_time()
    try:
        with _cpu_limit(seconds):
            answer = _answer(asked, method)
    except TimeoutError:
        outcome, remark = "time-out", ""
    except Exception as error:
        outcome, remark = "crash", repr(error)
    else:
        outcome, remark = verdict(asked, *answer, is_estimate=method != "certified")
    return Trial(seed, outcome, " ".join(remark.split()), time.process_time() - start)


def warm_up(method="certified"):
    """symglm imports on first use, and a time limit must not cut an import short."""
    for question in ("mean", "second moment", "entropy", "slope"):
        _answer(Case("", question, "relu(z) + (z > 1)", {}, 2), method)


def line(found):
    asked = case(found.seed)
    words = f"{asked.question} of {asked.text!r} {asked.random or ''}".strip()
    return f"{found.seed} {found.outcome} [{asked.family}] {words}, {asked.digits} digits: {found.remark}"


def summary(trials):
    counts = defaultdict(Counter)
    for found in trials:
        for family in (case(found.seed).family, "all"):
            counts[family].update({found.outcome: 1, "cases": 1, "seconds": found.seconds})
    columns, total = ("cases", *OUTCOMES, "seconds"), counts.pop("all")
    rows = [" " * 30 + "".join(f"{name:>10}" for name in columns)]
    for family, count in [*sorted(counts.items()), ("all", total)]:
        rows.append(f"{family:30}" + "".join(f"{count[name]:10.0f}" for name in columns))
    valid = max(total["cases"] - total["invalid"] - total["undefined"], 1)
    shares = f"Of {valid} valid cases, {total['refused'] / valid:.1%} were refused"
    return "\n".join([*rows, LEGEND, f"{shares} and {total['time-out'] / valid:.1%} ran out of time."])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int, help="included")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=SECONDS, help="of processor time for symglm, a case")
    parser.add_argument("--method", default="certified", help="an estimate is held to its radius unless it is refused")
    parser.add_argument("--all", action="store_true", help="print every case, with the reasons for refusals")
    options, trials = parser.parse_args(), []
    if options.first > options.last:
        parser.error("FIRST is beyond LAST")
    one = partial(trial, seconds=options.seconds, method=options.method)
    with ProcessPoolExecutor(options.jobs, initializer=warm_up, initargs=[options.method]) as pool:
        for found in pool.map(one, range(options.first, options.last + 1)):
            trials.append(found)
            is_plain = found.outcome in ("refused", "invalid") or (found.outcome == "right" and not found.remark)
            if options.all or not is_plain:
                print(line(found), flush=True)
            if len(trials) % 250 == 0:
                print(f"Done up to {found.seed}: {dict(Counter(each.outcome for each in trials))}", flush=True)
    print(summary(trials))
    return any(found.outcome in FAULTS for found in trials)


if __name__ == "__main__":
    raise SystemExit(main())
