"""The mean of the output and of its square."""

import numpy as np

from symglm.methods.floats.quadrature import Array, FloatPanels, Resolution
from symglm.methods.floats.regime import PlacedRun, Regime
from symglm.methods.floats.runs import GAP


def _integrand(placed: PlacedRun, power: int, t: Array) -> Array:
    """Through logarithms, because a huge output may have a density that underflows."""
    run, law = placed.run, placed.law
    log = run.weight.log(t) + (law.log_density(t) if law.variance else 0.0)
    share = np.exp(log / power)
    value = np.where(share > 1e-200, run.value(t) * share, run.value.sign(t) * np.exp(run.value.log(t) + log / power))
    shift, variance = run.scatter(t, share)
    return np.where(log > -np.inf, value + shift if power == 1 else (value + shift) ** 2 + variance, 0.0)


def _share(placed: PlacedRun, power: int, rule: Resolution) -> Array:
    """The integral over one run, and that of the absolute value."""
    run, law = placed.run, placed.law
    if not law.variance:
        value = _integrand(placed, power, np.zeros(1))[0] if run.low <= 0 < run.high else 0.0
        return np.array([value, abs(value)])
    # The gap that a run leaves at a singular 0 may hold a share of the mean.
    low, high = (0.0 if abs(end) == GAP * run.window else end for end in (run.low, run.high))
    panels = FloatPanels.between(max(low, law.low), min(high, law.high)).cut(law.knots).cut(run.knots)
    if (low, high) != (run.low, run.high):
        panels = panels.graded(np.zeros(1), np.full(1, 1e-99))
    nodes, weights = panels.nodes(rule.order)
    total = rule.integrate(lambda _, t, __: [_integrand(placed, power, t)], panels, np.ones(1))[0, 0]
    return np.array([total, (abs(_integrand(placed, power, nodes)) * weights).sum()])


def mean_power(regime: Regime, power: int) -> Array:
    """E X or E X² at q = 0, and the size of the terms that were added up."""
    return np.sum([np.zeros(2), *(_share(placed, power, regime.rule) for placed in regime.placed)], axis=0)
