"""Dose-response curves and time courses."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from pathflow_bayes.ask.prediction import Response
from pathflow_bayes.show import style
from pathflow_bayes.show.panels import label, legend_above, panel_grid, plain_numbers


def plot_response(response: Response, nodes: Sequence[str]) -> Figure:
    """A panel per node. Open circles mark points at which most cells are far out of range."""
    figure, panels = panel_grid(len(nodes), header=1.1)
    axis = str(response.table.index.names[1])
    for axes, name in zip(panels, nodes, strict=True):
        rows = response.table.loc[name]
        x, far = rows.index.to_numpy(), rows.extrapolated.to_numpy() > 0.5
        band = (rows.predicted_lower, rows.predicted_upper)
        axes.fill_between(x, *band, color=style.SKY, alpha=0.55, linewidth=0)
        mean = f"predicted mean ({100 * response.prob:g}% band)"
        axes.plot(x, rows.predicted, color=style.BLUE, label=mean)
        axes.axhline(rows.baseline.iloc[0], color=style.GREY, linestyle=":", label="unperturbed")
        if far.any():
            points, name_of_points = (x[far], rows.predicted[far]), "far outside the fitted range"
            axes.plot(*points, "o", color=style.VERMILLION, mfc="white", ms=4, label=name_of_points)
        if axis != "time" and x[0] > 0 and x[-1] > 30 * x[0]:
            axes.set_xscale("log")
            plain_numbers(axes.xaxis)
        axes.ticklabel_format(axis="y", useOffset=False)
        label(axes, name, axis, "mean level")
    legend_above(figure, panels, response.title)
    return figure
