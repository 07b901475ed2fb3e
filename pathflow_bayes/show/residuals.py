"""QQ plots of each node's residuals."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from pathflow_bayes.show import style
from pathflow_bayes.show.panels import label, legend_above, panel_grid


def plot_quantiles(quantiles: Mapping[str, np.ndarray]) -> Figure:
    """A panel per node. Under a right model the cells follow the diagonal, whatever the noise."""
    figure, panels = panel_grid(len(quantiles))
    for axes, (name, (expected, seen, low, high)) in zip(panels, quantiles.items(), strict=True):
        chance = "range of chance (99%)"
        axes.fill_between(expected, low, high, color=style.SKY, alpha=0.45, lw=0, label=chance)
        axes.plot(expected, expected, color=style.BLUE, linewidth=1)
        axes.plot(expected, seen, "o", color=style.INK, markersize=2.5, label="cells")
        label(axes, name, "expected residual, sd", "observed residual, sd")
    legend_above(figure, panels)
    return figure
