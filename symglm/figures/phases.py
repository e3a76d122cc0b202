"""The phase diagram of a sweep over two parameters."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from symglm.batch.sweep import Sweep
from symglm.figures.axis import SweepAxis, spans_decades
from symglm.figures.canvas import GREY, ORANGE, PALE_ORANGE, new_figure
from symglm.figures.line import SweepLine

_PIXELS = 600
Profile = Callable[[np.ndarray], np.ndarray]


def _knots(first: SweepLine, second: SweepLine) -> tuple[np.ndarray, np.ndarray]:
    """The places that correspond on two neighbouring lines: their ends, and the jumps that both have."""
    knots = [[line.x[0], line.x[-1]] for line in (first, second)]
    for own, other in ((first.optimal, second.optimal), (first.algorithmic, second.algorithmic)):
        if len(own) == len(other):
            knots[0] += own.values()
            knots[1] += other.values()
    return np.sort(knots[0]), np.sort(knots[1])


def _blended(across: np.ndarray, lines: Sequence[SweepLine], profiles: Sequence[Profile]) -> np.ndarray:
    """An image of the profiles. Between two lines they slide into each other, which keeps a slanted jump sharp."""
    along = np.linspace(lines[0].x[0], lines[0].x[-1], _PIXELS)
    image = []
    for position in np.interp(np.linspace(across[0], across[-1], _PIXELS), across, np.arange(len(across))):
        index = min(int(position), len(lines) - 2)
        weights, knots = (1 + index - position, position - index), _knots(lines[index], lines[index + 1])
        middle = weights[0] * knots[0] + weights[1] * knots[1]
        image.append(sum(weights[k] * profiles[index + k](np.interp(along, middle, knots[k])) for k in (0, 1)))
    return np.array(image)


def _error_profile(line: SweepLine, errors: np.ndarray, is_logarithmic: bool) -> Profile:
    places, heights = line.stepped(errors, line.optimal)
    return lambda x: np.interp(x, places, np.log10(heights) if is_logarithmic else heights)


def _depth_profile(line: SweepLine, hard: np.ndarray) -> Profile:
    """The distance to the edge of the hard phase: positive inside it, and at most one step of the grid."""
    ends, step = line.hard_ends(hard), np.ptp(line.x) / (len(line.x) - 1)
    ends = np.where(ends == line.x[0], -np.inf, np.where(ends == line.x[-1], np.inf, ends))

    def depth(x: np.ndarray) -> np.ndarray:
        distance = np.abs(x[:, None] - ends).min(axis=1, initial=step)
        return np.where(np.searchsorted(ends, x) % 2, distance, -distance)

    return depth


def _bridged(grid: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The numbers of the rows, with the nearest good one of its line in place of each that failed."""
    grid = grid.copy()
    for line in grid:
        if (good := np.flatnonzero(np.isfinite(errors[line]))).size:
            line[:] = line[good[np.abs(np.arange(len(line))[:, None] - good).argmin(axis=1)]]
    return grid


def _images(sweep: Sweep, first: SweepAxis, second: SweepAxis) -> tuple[np.ndarray, np.ndarray, bool]:
    """The optimal error and the depth of the hard phase, with `first` along the rows; and whether to use logarithms."""
    document = sweep.to_json()
    numbers = np.arange(len(document["rows"])).reshape(document["shape"])[np.ix_(first.order, second.order)]
    errors, hard = (sweep.column(name).ravel() for name in ("mmse", "hard"))
    options = [
        (across, [SweepLine.through(along.places, [document["rows"][k] for k in indices]) for indices in grid], grid)
        for across, along, order in ((first, second, numbers), (second, first, numbers.T))
        for grid in [_bridged(order, errors)]
    ]
    # Lines are best when they cross the transitions, and have many points.
    across, lines, grid = max(options, key=lambda o: o[2].shape[1] * np.mean([bool(line.optimal) for line in o[1]]))
    is_logarithmic, pairs = spans_decades(errors), list(zip(lines, grid, strict=True))
    error = _blended(across.places, lines, [_error_profile(line, errors[k], is_logarithmic) for line, k in pairs])
    depth = _blended(across.places, lines, [_depth_profile(line, hard[k] == 1) for line, k in pairs])
    error = 10**error if is_logarithmic else error
    return (error.T, depth.T, is_logarithmic) if across is first else (error, depth, is_logarithmic)


def draw_phases(sweep: Sweep) -> Figure:
    figure, document = new_figure(5.2, 4.0), sweep.to_json()
    first, second = (SweepAxis.of(document, name) for name in document["inputs"])
    error, depth, is_logarithmic = _images(sweep, first, second)
    x, y = (axis.values(np.linspace(axis.places[0], axis.places[-1], _PIXELS)) for axis in (first, second))
    axes, colours = figure.subplots(), colormaps["Blues"].with_extremes(bad=GREY)
    scale = LogNorm() if is_logarithmic else Normalize(vmin=0)
    image = axes.pcolormesh(x, y, error, shading="nearest", cmap=colours, norm=scale, rasterized=True)
    figure.colorbar(image, label="optimal mean squared error")
    handles: list[Artist] = []
    if depth.max() > 0:
        axes.contourf(x, y, depth, levels=[0, 2 * depth.max()], colors=[PALE_ORANGE])
        axes.contour(x, y, depth, levels=[0], colors=[ORANGE], linewidths=1.2)
        label = "hard phase: algorithmic error above the optimal one"
        handles.append(Patch(facecolor=PALE_ORANGE, edgecolor=ORANGE, label=label))
    if (failed := np.isnan(sweep.column("mmse"))).any():
        places = (sweep.column(name)[failed] for name in document["inputs"])
        handles += axes.plot(*places, "x", color="black", clip_on=False, label="failed point")
    if handles:
        figure.legend(handles=handles, loc="outside upper center", frameon=False)
    axes.set(xlabel=first.label, xscale=first.scale, xlim=x[[0, -1]])
    axes.set(ylabel=second.label, yscale=second.scale, ylim=y[[0, -1]])
    return figure
