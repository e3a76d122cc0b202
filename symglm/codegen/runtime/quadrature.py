"""Adaptive quadrature of masses, on intervals that may be infinite."""

from math import hypot, inf, isnan, log, log1p, sqrt

from symglm.codegen.runtime.marks import Formula, add_cuts, add_mark
from symglm.codegen.runtime.masses import BLIND, CAPACITY, Mass, Setting, failure, merged, no_mass
from symglm.codegen.runtime.panels import Integrand, MassPanel, badness, panel
from symglm.codegen.runtime.special import clipped

NEGLIGIBLE = 30.0
REACH = 9.0
LOG_LARGEST_SQUARE = 1420.0
UNRESOLVED = 1e5


def yardstick(at: Setting, total: Mass) -> Mass:
    """What errors are measured against. A total below exp(at.faint) needs fewer digits, and a large y leaves fewer."""
    rounding = 1e-3 * sqrt(at.precision) * (abs(at.y) + abs(at.gain * total.x))
    return total._replace(log=clipped(at.faint, total.log, total.log + 18.0) + log1p(rounding))


def is_rounding(half: MassPanel, whole: MassPanel, total: Mass) -> bool:
    """Whether halving left a small error as it was. Only rounding keeps doing that in both halves."""
    is_small = badness(half, half.mass) < 1e7 or half.high - half.low < 1e-6 * abs(half.high)
    return is_small and 16.0 * badness(half, total) > badness(whole, total)


def suspected(half: MassPanel, whole: MassPanel) -> MassPanel:
    """The error is put down to rounding the second time, since once it may come from a kink at the cut."""
    return half._replace(weight_error=0.0, error=no_mass()) if whole.is_suspect else half._replace(is_suspect=True)


def was_halved(f: Integrand, at: Setting, panels: list[MassPanel], place: int, total: Mass) -> bool:
    whole = panels[place]
    is_thin = whole.high - whole.low < 1e-14 * max(abs(whole.low), abs(whole.high)) + 1e-40
    if is_thin and badness(whole, total) > UNRESOLVED:
        panels[place] = whole._replace(mass=failure())
        return True
    if is_thin or (badness(whole, total) <= 1.0 and whole.hope <= total.log - NEGLIGIBLE):
        return False
    middle = 0.5 * (whole.low + whole.high)
    left = panel(f, at, whole.low, middle, False)
    right = panel(f, at, middle, whole.high, False)
    if is_rounding(left, whole, total) and is_rounding(right, whole, total):
        left = suspected(left, whole)
        right = suspected(right, whole)
    panels[place] = left
    panels.append(right)
    return True


def matters(f: Integrand, envelope: Formula, at: Setting, stop: float, width: float, total: Mass) -> bool:
    """Whether the integral must go on past this end. The envelope bounds the log of the integrand there."""
    if envelope(stop, at) > (-1e6 if total.log == -inf else total.log - NEGLIGIBLE):
        return True
    last = f(stop, at)
    mass = last._replace(log=last.log + log(width))
    error = last._replace(information=abs(last.information), psi=abs(last.psi))
    return badness(MassPanel(stop, stop, mass, 1.0, error, -inf, False), total) > 0.1


def integral(f: Integrand, envelope: Formula, at: Setting, low: float, high: float, cuts: list[float]) -> Mass:
    """The integral from low to high. It starts with the panels between the cuts, which rise, and grows outwards."""
    panels = [panel(f, at, cuts[i], cuts[i + 1], False) for i in range(len(cuts) - 1)]
    start = cuts[0]
    stop = cuts[len(cuts) - 1]
    while len(panels) < CAPACITY - 2:
        total = no_mass()
        for part in panels:
            total = merged(total, part.mass)
        if isnan(total.log):
            break
        is_done = True
        scale = yardstick(at, total)
        for place in range(len(panels)):
            if len(panels) < CAPACITY - 2 and was_halved(f, at, panels, place, scale):
                is_done = False
        step = 0.5 * (stop - start)
        if is_done and start - step < start and start > low and matters(f, envelope, at, start, step, scale):
            panels.append(panel(f, at, max(start - step, low), start, False))
            start = max(start - step, low)
            is_done = False
        if is_done and stop + step > stop and stop < high and matters(f, envelope, at, stop, step, scale):
            panels.append(panel(f, at, stop, min(stop + step, high), False))
            stop = min(stop + step, high)
            is_done = False
        if is_done:
            return total
    return failure()


def smooth_integral(f: Integrand, envelope: Formula, at: Setting, low: float, high: float, cuts: list[float]) -> Mass:
    """Like integral, but tries the trapezoid rule first. On a smooth integrand it needs far fewer nodes."""
    whole = panel(f, at, cuts[0], cuts[len(cuts) - 1], True)
    scale = yardstick(at, whole.mass)
    outside = max(envelope(whole.low, at), envelope(whole.high, at))
    if max(whole.hope, outside) < scale.log - NEGLIGIBLE and badness(whole, scale) <= 1.0:
        return whole.mass
    return integral(f, envelope, at, low, high, cuts)


def log_moment(mass: Mass) -> float:
    return mass.log + 2.0 * log(hypot(mass.x, sqrt(abs(mass.var_x))))


def add_far_mass(marks: list[float], f: Integrand, envelope: Formula, at: Setting, low: float, high: float) -> None:
    """Marks where x has grown so much that its square outweighs the tail of the law."""
    least = log_moment(f(clipped(0.7, low, high), at)) - NEGLIGIBLE
    for side in range(2):
        u = REACH * (2.0 * side - 1.0)
        while abs(u) < LOG_LARGEST_SQUARE and envelope(u, at) > -LOG_LARGEST_SQUARE:
            u = 1.1 * u
            if u > low and u < high and log_moment(f(u, at)) > max(least, -LOG_LARGEST_SQUARE):
                add_mark(marks, u)


def standard_integral(
    f: Integrand, envelope: Formula, at: Setting, low: float, high: float, marks: list[float]
) -> Mass:
    """The integral over a variable whose law has a scale of about one, but for what is marked."""
    if low >= high:
        return no_mass()
    if at.precision == 0.0 and at.task == BLIND:
        add_far_mass(marks, f, envelope, at, low, high)
    is_smooth = len(marks) == 0 and low < -REACH and high > REACH
    add_mark(marks, clipped(-REACH, low, max(low, high - REACH)))
    add_mark(marks, clipped(REACH, min(high, low + REACH), high))
    if low < -1.0 and high > 1.0:
        add_mark(marks, 0.0)
    start = high
    stop = low
    for mark in marks:
        if mark >= low and mark <= high:
            start = min(start, mark)
            stop = max(stop, mark)
    cuts: list[float] = []
    add_cuts(cuts, marks, start, stop, 0.0)
    return (
        smooth_integral(f, envelope, at, low, high, cuts) if is_smooth else integral(f, envelope, at, low, high, cuts)
    )


def gaussian_envelope(t: float, at: Setting) -> float:
    return -0.5 * t * t


def no_envelope(u: float, at: Setting) -> float:
    return -inf
