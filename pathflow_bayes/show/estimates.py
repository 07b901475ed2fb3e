"""The summary table as pictures: on the pathway, and as a forest plot."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.show import style
from pathflow_bayes.show.drawing import Drawing, draw_pathway
from pathflow_bayes.show.panels import plain_numbers

# With more edges than this, intervals would crowd the picture, and are left to the table.
_MOST_WITH_INTERVALS = 20


def draw_estimates(pathway: Pathway, table: pd.DataFrame) -> Drawing:
    """Bold edges carry an identified ratio, thin ones a slope; dashed ones have no clear effect."""
    looks: dict[str, dict[str, Any]] = {}
    roomy = len(table) <= _MOST_WITH_INTERVALS
    for name, row in table.iterrows():
        if row.identified:
            label = f" β = {row['median']:.3g}\n({row.lower:.3g} to {row.upper:.3g}) "
            label = label if roomy else f" β {row['median']:.2g} "
            looks[str(name)] = {"label": label, "penwidth": 2.2}
        elif row.detected:
            looks[str(name)] = {"label": f" {row.slope:.2g} "}
        else:
            looks[str(name)] = {"style": "dashed", "color": style.GREY}
    bold = "rate ratio β" + " (interval)" * roomy
    caption = f"\nbold: {bold}     thin: slope only     dashed: no clear effect"
    return draw_pathway(pathway, looks, caption)


def plot_forest(table: pd.DataFrame, prob: float) -> Figure:
    """Ratios on the left, with an arrow from each one-sided bound, and slopes on the right."""
    if table.empty:
        raise ValueError("There is no edge to plot.")
    height = 1.7 + 0.27 * len(table)
    figure, (ratios, slopes) = plt.subplots(
        1, 2, sharey=True, figsize=(9, height), layout="constrained"
    )
    ends = table[["lower", "upper"]].to_numpy()
    known = ends[(ends > 0) & np.isfinite(ends)]
    margin = 1.5 if table.identified.all() else 20
    left, right = (known.min() / margin, known.max() * margin) if len(known) else (0.01, 100)
    ratios.set(xscale="log", xlim=(left, right), ylim=(len(table) - 0.4, -0.6))
    plain_numbers(ratios.xaxis)
    if right < 100 * left:
        ratios.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    for y, (_, row) in enumerate(table.iterrows()):
        colour = style.BLUE if row.slope >= 0 else style.VERMILLION
        if row.identified:
            _interval(ratios, y, row.lower, row["median"], row.upper, colour)
        elif row.lower > 0 or np.isfinite(row.upper):
            span = np.clip([row.lower, row.upper], left * 1.3, right / 1.3)
            ratios.plot(span, [y, y], ":", color=style.GREY)
            marks = ("|" if row.lower > 0 else "<", "|" if np.isfinite(row.upper) else ">")
            for x, mark in zip(span, marks, strict=True):
                ratios.plot(x, y, marker=mark, color=style.GREY, markeredgewidth=1.5, markersize=7)
        _interval(
            slopes,
            y,
            row.slope_lower,
            row.slope,
            row.slope_upper,
            colour if row.detected else style.GREY,
        )

    sizes = table.slope.abs()[table.detected]
    if len(sizes) and sizes.max() > 30 * sizes.min():
        threshold = max(sizes.min(), sizes.max() / 300)
        slopes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(threshold)))
        plain_numbers(slopes.xaxis)
    slopes.axvline(0, color=style.GREY, linewidth=0.8)
    ratios.set_yticks(range(len(table)), [style.literal(name) for name in table.index])
    ratios.set_xlabel("rate ratio α/γ, per unit of parent")
    slopes.set_xlabel("slope at typical parents, child per parent")
    note = "" if table.identified.all() else "; dotted: not identified, only bounded"
    figure.suptitle(f"Medians and {100 * prob:g}% intervals{note}", fontsize=10)
    for axes in (ratios, slopes):
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#EEEEEE")
        axes.tick_params(axis="x", labelsize=8.5)
        axes.set_axisbelow(True)
    return figure


def _interval(axes: Axes, y: int, low: float, middle: float, high: float, colour: str) -> None:
    axes.plot([low, high], [y, y], color=colour, linewidth=2)
    axes.plot(middle, y, "o", color=colour, markersize=5)
