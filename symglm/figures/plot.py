"""`plot`: the figure of a sweep, or of a model's potential."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from symglm.batch.information import Information
from symglm.batch.sweep import Sweep
from symglm.errors import InputError
from symglm.figures.axis import spans_decades
from symglm.figures.canvas import BLUE, ORANGE, figure_file, finite, new_figure, save_figure
from symglm.figures.finite import draw_interpolation, draw_simulation
from symglm.figures.information import draw_information
from symglm.figures.phases import draw_phases
from symglm.figures.sweep import draw_curves
from symglm.finite.interpolation import Interpolation
from symglm.finite.simulation import Simulation
from symglm.inputs.network import Model
from symglm.solving.landscape import potential_curve

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _draw_potential(model: Model) -> "Figure":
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


def _draw_sweep(sweep: Sweep) -> "Figure":
    document = sweep.to_json()
    varying = [name for name in document["inputs"] if len(np.unique(sweep.column(name))) > 1]
    return draw_phases(sweep) if len(varying) == 2 else draw_curves(sweep, (*varying, *document["inputs"])[0])


def plot(
    subject: Sweep | Model | Simulation | Interpolation | Information, path: str | os.PathLike[str] | None = None
) -> "Figure":
    """A Matplotlib figure, which is also saved if `path` names a .png, .pdf or .svg file.

    A sweep over one parameter gives the mutual information and the errors, and one over two a phase diagram.
    A model gives its potential with the fixed points. A simulation gives the approach to the limit, and an
    interpolation its path. The result of `information` gives the information plane.
    """
    if path is not None:
        figure_file(path)
    if isinstance(subject, Model):
        figure = _draw_potential(subject)
    elif isinstance(subject, Sweep):
        figure = _draw_sweep(subject)
    elif isinstance(subject, Simulation):
        figure = draw_simulation(subject)
    elif isinstance(subject, Interpolation):
        figure = draw_interpolation(subject)
    elif isinstance(subject, Information):
        figure = draw_information(subject)
    else:
        raise InputError(
            f"Expected a Model or a sweep, simulation, interpolation or information, not {type(subject).__name__}."
        )
    if path is not None:
        save_figure(figure, path)
    return figure
