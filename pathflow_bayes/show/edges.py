"""Each child's density given a parent, with the fitted curve."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from pathflow_bayes.ask.curves import EdgeView
from pathflow_bayes.show import style

_COLUMNS = 4
# With fewer cells than this, a scatter says more than a density.
_FEWEST_FOR_DENSITY = 1500


def plot_edges(views: Sequence[EdgeView], prob: float) -> Figure:
    """A panel for each view, under one legend."""
    columns = min(len(views), _COLUMNS)
    rows = -(-len(views) // columns)
    width, height = max(3.2 * columns, 5.5), 2.8 * rows + 0.9
    figure, grid = plt.subplots(rows, columns, figsize=(width, height), squeeze=False)
    # Fixed margins: an automatic layout would take longer than all the drawing.
    margins = {"left": 0.8 / width, "right": 1 - 0.2 / width, "bottom": 0.55 / height}
    figure.subplots_adjust(**margins, top=1 - 0.9 / height, wspace=0.35, hspace=0.5)
    for axes, view in zip(grid.flat, views, strict=False):
        _panel(axes, view, prob)
    for axes in grid.flat[len(views) :]:
        axes.remove()
    handles = grid[0, 0].get_legend_handles_labels()
    figure.legend(
        *handles, loc="upper center", ncols=2 if columns < 3 else 3, frameon=False, fontsize=9
    )
    return figure


def _bins(axes: Axes, axis: str, values: np.ndarray, count: int) -> np.ndarray:
    """Give an axis a scale that suits the values, and return even bins on it."""
    low, high = np.quantile(values, [0.001, 0.999])
    if low == high:
        low, high = 0.9 * low, 1.1 * high
    positive = values[values > 0]
    knee = float(np.quantile(positive, 0.1))
    which = getattr(axes, f"{axis}axis")
    if high > 15 * knee:
        options = {} if low > 0 else {"linthresh": 10 ** np.ceil(np.log10(knee))}
        getattr(axes, f"set_{axis}scale")("log" if low > 0 else "symlog", **options)
        which.set_major_formatter(FuncFormatter(lambda number, _: f"{number:g}"))
        which.set_minor_formatter(NullFormatter())
    transform = which.get_transform()
    start, stop = transform.transform(np.array([low, high]))
    margin = 0.02 * (stop - start)
    edges = transform.inverted().transform(np.linspace(start - margin, stop + margin, count + 1))
    getattr(axes, f"set_{axis}lim")(edges[0], edges[-1])
    return np.asarray(edges)


def _panel(axes: Axes, view: EdgeView, prob: float) -> None:
    across, up = _bins(axes, "x", view.x, 36), _bins(axes, "y", view.y, 44)
    if len(view.x) < _FEWEST_FOR_DENSITY:
        axes.scatter(view.x, view.y, s=6, color=style.GREY, alpha=0.45, linewidths=0)
    else:
        counts = np.histogram2d(view.x, view.y, [across, up])[0]
        # Each strip of the parent is scaled by itself, so that rare levels are seen too.
        density = counts / (counts.max(axis=1, keepdims=True) + 3)
        axes.pcolormesh(across, up, density.T, cmap="Greys", vmin=0, vmax=1.5, rasterized=True)

    strip = np.digitize(view.x, across[:: 2 if len(view.x) > 500 else 4])
    filled = [strip == number for number in np.flatnonzero(np.bincount(strip) >= 8)]
    x, seen, fitted = (
        [np.median(v[cells]) for cells in filled] for v in (view.x, view.y, view.fitted)
    )
    axes.plot(x, seen, "o", color=style.INK, markersize=3.5, label="cells: median", zorder=4)
    axes.plot(
        x, fitted, "--", color=style.VERMILLION, label="model: median of the same cells", zorder=3
    )
    axes.fill_between(
        view.grid, view.band[0], view.band[2], color=style.SKY, alpha=0.55, linewidth=0
    )
    label = f"rate law, all else typical ({100 * prob:g}% band)"
    axes.plot(view.grid, view.band[1], color=style.BLUE, label=label)
    axes.set_title(style.literal(view.title), fontsize=10)
    axes.set_xlabel(style.literal(view.parent), fontsize=9, labelpad=2)
    axes.set_ylabel(style.literal(view.child), fontsize=9, labelpad=2)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
