"""One application of a quadrature rule to masses, with an estimate of its error.

Gauss-Lobatto serves any panel, and samples its ends, so it sees what happens at a cut. The trapezoid rule serves one
that holds all of a smooth integrand.
"""

from collections.abc import Callable
from math import exp, hypot, inf, log, sqrt
from typing import TYPE_CHECKING, NamedTuple

from symglm.codegen.runtime.masses import Mass, Setting, no_mass
from symglm.codegen.runtime.special import clipped, square

if TYPE_CHECKING:
    from symglm.codegen.runtime.channel import (
        EVEN_NODES,
        EVEN_WEIGHTS,
        FOURIER_1,
        FOURIER_2,
        FOURIER_3,
        FOURIER_4,
        LEGENDRE_1,
        LEGENDRE_2,
        LEGENDRE_3,
        LEGENDRE_4,
        LOBATTO_NODES,
        LOBATTO_WEIGHTS,
        dot,
    )

TOLERANCE = 1e-11
INSET = 6e-16

Integrand = Callable[[float, Setting], Mass]


class MassPanel(NamedTuple):
    """`error` holds the errors of the means, and `hope` the log of the mass that may hide between the nodes."""

    low: float
    high: float
    mass: Mass
    weight_error: float
    error: Mass
    hope: float
    is_suspect: bool


def continued(last: float, earlier: float) -> float:
    """The size of an expansion's coefficients twice as far beyond the last as the earlier one is before it."""
    return last if last >= earlier else last * square(last / earlier)


def rule_error(values: list[float]) -> float:
    if len(values) == len(LOBATTO_NODES):
        last = hypot(dot(LEGENDRE_1, values), dot(LEGENDRE_2, values))
        return continued(last, hypot(dot(LEGENDRE_3, values), dot(LEGENDRE_4, values)))
    last = hypot(dot(FOURIER_1, values), dot(FOURIER_2, values))
    tails = EVEN_WEIGHTS[0] * (abs(values[0]) + abs(values[len(values) - 1]))
    return tails + continued(last, hypot(dot(FOURIER_3, values), dot(FOURIER_4, values)))


def mean_error(weights: list[float], values: list[float]) -> float:
    products = [weights[i] * values[i] for i in range(len(weights))]
    return rule_error(products)


def hidden_peak(logs: list[float]) -> float:
    """How high the log of the integrand may rise beside a node that towers over its neighbour."""
    peak = -inf
    for i in range(len(logs)):
        left = logs[i - 1 if i > 0 else 1]
        right = logs[i + 1 if i + 1 < len(logs) else i - 1]
        if logs[i] >= left and logs[i] >= right:
            drop = logs[i] - min(left, right)
            if drop > 4.0 + 1e-13 * abs(logs[i]) and drop < inf:
                peak = max(peak, logs[i] + drop)
    return peak


def panel(f: Integrand, at: Setting, low: float, high: float, is_even: bool) -> MassPanel:
    """No node may round to an end, where f may be singular."""
    nodes = EVEN_NODES if is_even else LOBATTO_NODES
    rule = EVEN_WEIGHTS if is_even else LOBATTO_WEIGHTS
    width = high - low
    first = low + min(INSET * abs(low), 0.1 * width)
    last = high - min(INSET * abs(high), 0.1 * width)
    samples = [f(clipped(low + width * node, first, last), at) for node in nodes]
    logs = [sample.log for sample in samples]
    top = max(logs)
    if top == -inf or width == 0.0:
        return MassPanel(low, high, no_mass(), 0.0, no_mass(), -inf, False)
    heights = [exp(value - top) for value in logs]
    area = dot(rule, heights)
    weights = [height / area for height in heights]
    shares = [rule[i] * weights[i] for i in range(len(weights))]
    xs = [sample.x for sample in samples]
    ts = [sample.t for sample in samples]
    x = dot(shares, xs)
    t = dot(shares, ts)
    var_xs = [sample.var_x + (sample.x - x) * (sample.x - x) for sample in samples]
    var_ts = [sample.var_t + (sample.t - t) * (sample.t - t) for sample in samples]
    mass = Mass(top + log(area * width), x, dot(shares, var_xs), t, dot(shares, var_ts), 0.0, 0.0, 0.0)
    error = Mass(0.0, 0.0, mean_error(weights, var_xs), 0.0, mean_error(weights, var_ts), 0.0, 0.0, 0.0)
    extras = [sample.mmse + abs(sample.information) + abs(sample.psi) for sample in samples]
    if any(extras):
        informations = [sample.information for sample in samples]
        mmses = [sample.mmse for sample in samples]
        psis = [sample.psi for sample in samples]
        mass = mass._replace(mmse=dot(shares, mmses), information=dot(shares, informations), psi=dot(shares, psis))
        error = error._replace(
            mmse=mean_error(weights, mmses),
            information=mean_error(weights, informations),
            psi=mean_error(weights, psis),
        )
    return MassPanel(low, high, mass, rule_error(weights), error, hidden_peak(logs) + log(width), False)


def allowed(mean_square: float, scale: float) -> float:
    """The error allowed in a mean of squares of numbers that are rounded at this scale."""
    return TOLERANCE * abs(mean_square) + 1e-16 * scale * (sqrt(abs(mean_square)) + 1e-11 * scale) + 1e-300


def badness(part: MassPanel, total: Mass) -> float:
    """The panel's error, as a multiple of what the total allows."""
    if part.mass.log == -inf:
        return 0.0
    size = sqrt(square(total.x) + total.var_x + total.mmse)
    var_x = part.error.var_x + part.weight_error * square(part.mass.x - total.x)
    var_t = part.error.var_t + part.weight_error * square(part.mass.t - total.t)
    ratio = part.weight_error / TOLERANCE + part.error.mmse / allowed(total.mmse, size)
    ratio += var_x / allowed(total.var_x, size) + var_t / allowed(total.var_t, 1.0 + abs(total.t))
    ratio += part.error.information / allowed(total.information, 1.0) + part.error.psi / allowed(total.psi, 1.0)
    return exp(min(part.mass.log - total.log, 0.0)) * ratio / (1.0 + 1e-3 * abs(total.log))
