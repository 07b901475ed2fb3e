"""Candidates by their distance from the best."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pathflow_bayes.ask.comparison.ranking import Comparison
from pathflow_bayes.show import style
from pathflow_bayes.show.panels import legend_above, plain_numbers

_LOOKS: dict[str, dict[str, Any]] = {
    "chosen": {"color": style.VERMILLION, "marker": "D"},
    "tied with the first": {"color": style.BLUE, "marker": "o"},
    "worse": {"color": style.GREY, "marker": "o", "markerfacecolor": "white"},
    "did not converge": {"color": style.GREY, "marker": "x"},
}


def plot_comparisons(comparisons: Sequence[Comparison]) -> Figure:
    """A panel for each comparison, one above the other."""
    heights = [0.24 * len(found.table) + 0.9 for found in comparisons]
    figure = plt.figure(figsize=(9, sum(heights) + 0.5), layout="constrained")
    panels = list(figure.subplots(len(heights), height_ratios=heights, squeeze=False).flat)
    for axes, comparison in zip(panels, comparisons, strict=True):
        _panel(axes, comparison)
    panels[-1].set_xlabel("expected log predictive density, less the first's (± 2 standard errors)")
    legend_above(figure, panels, place="outside upper center")
    return figure


def _panel(axes: Axes, comparison: Comparison) -> None:
    table = comparison.table
    for y, (name, row) in enumerate(table.iterrows()):
        kind = "chosen" if name == comparison.best else "tied with the first"
        kind = kind if row.tied or name == comparison.best else "worse"
        kind = kind if row.converged else "did not converge"
        ends = [row.elpd_diff - 2 * row.dse, row.elpd_diff + 2 * row.dse]
        axes.plot(ends, [y, y], color=_LOOKS[kind]["color"])
        axes.plot(row.elpd_diff, y, linestyle="", markersize=5, label=kind, **_LOOKS[kind])
    if table.elpd_diff.abs().max() > 100:
        axes.set_xscale("symlog", linthresh=10)
        plain_numbers(axes.xaxis)
    axes.axvline(0, color=style.GREY, linewidth=0.8, zorder=0)
    axes.set_yticks(range(len(table)), [style.literal(name) for name in table.index], fontsize=9)
    axes.set_ylim(len(table) - 0.4, -0.6)
    axes.set_title(style.literal(f"{comparison.subject}: {comparison.method}"), fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#EEEEEE")
    axes.set_axisbelow(True)
