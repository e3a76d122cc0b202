"""The mean of the output and of its square."""

import numpy as np

from symglm.methods.floats.arms import GAP
from symglm.methods.floats.quadrature import Array, Panels, Rule
from symglm.methods.floats.setting import Placed, Setting


def _integrand(placed: Placed, power: int, t: Array) -> Array:
    """Through logarithms, because a huge output may have a density that underflows."""
    arm, law = placed.arm, placed.law
    log = arm.weight.log(t) + (law.log_density(t) if law.variance else 0.0)
    share = np.exp(log / power)
    value = np.where(share > 1e-200, arm.value(t) * share, arm.value.sign(t) * np.exp(arm.value.log(t) + log / power))
    shift, variance = arm.scatter(t, share)
    return np.where(log > -np.inf, value + shift if power == 1 else (value + shift) ** 2 + variance, 0.0)


def _share(placed: Placed, power: int, rule: Rule) -> Array:
    """The integral over one arm, and that of the absolute value."""
    arm, law = placed.arm, placed.law
    if not law.variance:
        value = _integrand(placed, power, np.zeros(1))[0] if arm.low <= 0 < arm.high else 0.0
        return np.array([value, abs(value)])
    # The gap that an arm leaves at a singular 0 may hold a share of the mean.
    low, high = (0.0 if abs(end) == GAP * arm.window else end for end in (arm.low, arm.high))
    panels = Panels.between(max(low, law.low), min(high, law.high)).cut(law.knots).cut(arm.knots)
    if (low, high) != (arm.low, arm.high):
        panels = panels.graded(np.zeros(1), np.full(1, 1e-99))
    nodes, weights = panels.nodes(rule.order)
    total = rule.integrate(lambda _, t, __: [_integrand(placed, power, t)], panels, np.ones(1))[0, 0]
    return np.array([total, (abs(_integrand(placed, power, nodes)) * weights).sum()])


def mean_power(setting: Setting, power: int) -> Array:
    """E X or E X² at q = 0, and the size of the terms that were added up."""
    return np.sum([np.zeros(2), *(_share(placed, power, setting.rule) for placed in setting.placed)], axis=0)
