"""Points at which an integral must be cut. Its panels sample their ends, so nothing at a mark is missed."""

from collections.abc import Callable

from symglm.codegen.runtime.masses import CAPACITY, Setting

NARROW = 0.2

Formula = Callable[[float, Setting], float]


def add_mark(marks: list[float], mark: float) -> None:
    if len(marks) < CAPACITY:
        marks.append(mark)


def add_steps(marks: list[float], reach: float, origin: float, period: float) -> None:
    """Appends the ends of a quantiser's steps, as far as there is room."""
    for distance in range(CAPACITY):
        if distance * abs(period) < reach + abs(origin):
            add_mark(marks, origin + distance * period)
            add_mark(marks, origin - distance * period)


def changes(measure: Formula, at: Setting, centre: float, width: float) -> bool:
    value = measure(centre, at)
    return abs(measure(centre - width, at) - value) > 1.0 or abs(measure(centre + width, at) - value) > 1.0


def add_feature(marks: list[float], measure: Formula, at: Setting, centre: float, scale: float) -> None:
    """Appends the centre and the flanks of a feature, if nodes that suit this scale could step over it."""
    width = NARROW * scale
    while width > 1e-40 * scale and changes(measure, at, centre, width):
        width = 0.25 * width
    if width < NARROW * scale:
        add_mark(marks, centre)
    if width < NARROW * scale and width > 1e-40 * scale + 1e-15 * abs(centre):
        add_mark(marks, centre - width)
        add_mark(marks, centre + width)


def add_crossings(marks: list[float], measure: Formula, at: Setting, mean: float, scale: float, test: Formula) -> None:
    """The features at the zeros of a test that has no closed form, within ten times the scale of the mean."""
    for step in range(50):
        low = mean + 0.4 * scale * (step - 24.9)
        high = low + 0.4 * scale
        side = test(low, at) > 0.0
        if side != (test(high, at) > 0.0) and changes(measure, at, low, 0.4 * scale):
            while high - low > 4e-16 * abs(low) + 1e-40 * scale:
                middle = 0.5 * (low + high)
                if side == (test(middle, at) > 0.0):
                    low = middle
                else:
                    high = middle
            add_feature(marks, measure, at, low, scale)


def add_cuts(cuts: list[float], marks: list[float], low: float, high: float, gap: float) -> None:
    """Appends low, the marks in rising order, and high. A mark within `gap` of another cut is left out."""
    last = low
    while last < high and len(cuts) < CAPACITY - 1:
        cuts.append(last)
        following = high
        for mark in marks:
            if mark > last + gap and mark < min(following, high - gap):
                following = mark
        last = following
    cuts.append(high)
