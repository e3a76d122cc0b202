"""The information plane: one path for each layer, coloured by snapshot."""

import numpy as np
from matplotlib.figure import Figure

from symglm.batch.information import Information
from symglm.errors import InputError
from symglm.figures.canvas import GREY, finite, new_figure

_MARKERS = "os^Dv<>p"


def draw_information(information: Information) -> Figure:
    """The signal itself is left out: it is no layer of the network."""
    names = "input_information", "output_information"
    across, up = (finite(np.atleast_2d(information.column(name)))[:, 1:] for name in names)
    is_shown = ~np.isnan(across + up)
    if not is_shown.any():
        raise InputError("No layer has two finite informations to plot. Give the read-out and the model some noise.")
    figure = new_figure(5.6, 4.0)
    axes, times = figure.subplots(), np.arange(len(across))
    for layer in np.flatnonzero(is_shown.any(axis=0)):
        x, y = across[:, layer], up[:, layer]
        axes.plot(x, y, color=GREY, linewidth=0.8, zorder=1)
        points = axes.scatter(x, y, c=times, marker=_MARKERS[layer % len(_MARKERS)], vmin=0, vmax=max(times[-1], 1))
        last = np.flatnonzero(is_shown[:, layer])[-1]
        axes.annotate(rf"$\ell = {layer + 1}$", (x[last], y[last]), xytext=(6, 4), textcoords="offset points")
    if len(times) > 1:
        figure.colorbar(points, label="snapshot").locator.set_params(integer=True)
    readout = information.to_json()["readout"]
    title = f"read-out noise {readout}" + "; points that are not finite are left out" * (not is_shown.all())
    axes.set_title(title, fontsize="medium")
    axes.set(xlabel=r"$I(X^0; X^\ell)/n_0$ (nats)", ylabel=r"$I(X^\ell; Y)/n_0$ (nats)")
    axes.margins(0.12)
    return figure
