"""Each child's density given a parent, with the fitted curve."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, Locator, MaxNLocator

from pathflow_bayes.ask.curves import EdgeView
from pathflow_bayes.show import style
from pathflow_bayes.show.panels import label, legend_above, panel_grid, plain_numbers

# With fewer cells than this, a scatter says more than a density.
_FEWEST_FOR_DENSITY = 1500


def plot_edges(views: Sequence[EdgeView], prob: float) -> Figure:
    """A panel for each view, under one legend."""
    figure, panels = panel_grid(len(views), header=0.9)
    for axes, view in zip(panels, views, strict=True):
        _panel(axes, view, prob)
    legend_above(figure, panels)
    return figure


def _knee(values: np.ndarray) -> float:
    """The level below which values that reach zero are drawn on a linear scale."""
    positive = values[values > 0]
    return float(np.quantile(positive, 0.1)) if len(positive) else 1.0


def _bins(axes: Axes, axis: str, values: np.ndarray, count: int, logarithmic: bool) -> np.ndarray:
    """Give an axis its scale, and return even bins on it."""
    low, high = np.quantile(values, [0.001, 0.999])
    if low == high:
        low, high = 0.9 * low, 1.1 * high
    which = getattr(axes, f"{axis}axis")
    if logarithmic:
        options = {} if low > 0 else {"linear_width": _knee(values)}
        getattr(axes, f"set_{axis}scale")("log" if low > 0 else "asinh", **options)
        plain_numbers(which)
        which.set_major_locator(_round_ticks(low, high, _knee(values)))
    transform = which.get_transform()
    start, stop = transform.transform(np.array([low, high]))
    margin = 0.02 * (stop - start)
    edges = transform.inverted().transform(np.linspace(start - margin, stop + margin, count + 1))
    getattr(axes, f"set_{axis}lim")(edges[0], edges[-1])
    return np.asarray(edges)


def _round_ticks(low: float, high: float, knee: float) -> Locator:
    """The sparsest round numbers that give a logarithmic axis three ticks."""
    least = low if low > 0 else knee
    decades = 10.0 ** np.arange(np.floor(np.log10(least)), np.log10(max(high, -low, least)) + 1)
    for steps in ((1,), (1, 3), (1, 2, 5)):
        ticks = np.outer(decades, steps).ravel()
        ticks = ticks[ticks >= least]
        ticks = np.r_[-ticks[::-1], 0.0, ticks]
        if len(ticks := ticks[(ticks >= low) & (ticks <= high)]) >= 3:
            return FixedLocator(ticks.tolist(), nbins=6)
    return MaxNLocator(4)


def _panel(axes: Axes, view: EdgeView, prob: float) -> None:
    # Both axes or neither: with one alone, a straight line would look as if it saturated.
    wide = any(np.quantile(values, 0.999) > 15 * _knee(values) for values in (view.x, view.y))
    across, up = _bins(axes, "x", view.x, 36, wide), _bins(axes, "y", view.y, 44, wide)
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
    law = f"rate law, all else typical ({100 * prob:g}% band)"
    axes.plot(view.grid, view.band[1], color=style.BLUE, label=law)
    label(axes, view.title, view.parent, view.child)
