"""The potential of a model, with its fixed points."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from symglm.figures.axis import spans_decades
from symglm.figures.canvas import BLUE, ORANGE, finite, new_figure
from symglm.inputs.network import Model
from symglm.solving.landscape import potential_curve


def draw_potential(model: Model) -> Figure:
    figure = new_figure(4.4, 3.2)
    errors, potential, found = potential_curve(model)
    axes = figure.subplots()
    axes.plot(errors, finite(potential), color=BLUE)
    kinds: dict[str, tuple[list[Any], dict[str, Any]]] = {
        "best": ([found.best], {"marker": "*", "markersize": 12}),
        "stable": ([b for b in found.branches if b.stable and b != found.best], {"marker": "o"}),
        "unstable": ([b for b in found.branches if not b.stable], {"marker": "o", "markerfacecolor": "white"}),
    }
    for kind, (branches, style) in kinds.items():
        if places := [(b.mmse, b.free_entropy) for b in branches if np.isfinite(b.free_entropy)]:
            axes.plot(*zip(*places, strict=True), linestyle="", color=ORANGE, label=kind, **style)
    if found.free_entropy == np.inf:
        axes.axvline(found.mmse, color=ORANGE, linestyle=":", label=r"best: $f = \infty$")
    heights = [b.free_entropy for b in found.branches if np.isfinite(b.free_entropy)]
    if len(heights) > 1 and (span := np.ptp(heights)) > 0 and found.free_entropy < np.inf:
        # The wells are often shallow beside the rest of the curve.
        axes.set_ylim(max(axes.get_ylim()[0], min(heights) - span), max(heights) + span / 3)
    if spans_decades(fixed := np.array([b.mmse for b in found.branches])):
        axes.set(xscale="log", xlim=(fixed.min() / 30, max(errors)))
    axes.set(xlabel="mean squared error", ylabel=r"potential $f_\mathrm{RS}$")
    axes.legend(title="fixed points", frameon=False)
    return figure
