import matplotlib.pyplot as plt
import numpy as np
import pytest

from pathflow_bayes.ask.curves import EdgeView
from pathflow_bayes.show.edges import plot_edges

WIDE, NARROW = np.geomspace(1, 1000, 200), np.linspace(40, 60, 200)


@pytest.mark.parametrize(
    ("x", "y", "scales"),
    [
        (NARROW, NARROW, ("linear", "linear")),
        (NARROW, WIDE, ("log", "log")),
        (WIDE - 3, NARROW, ("asinh", "log")),
    ],
)
def test_both_axes_are_logarithmic_or_neither_and_each_has_ticks(x, y, scales):
    figure = plot_edges([EdgeView("A -> Y", "A", "Y", x, y, y, x, np.stack([y] * 3))], 0.95)
    axes = figure.axes[0]
    assert (axes.get_xscale(), axes.get_yscale()) == scales
    for axis in (axes.xaxis, axes.yaxis):
        (low, high), ticks = axis.get_view_interval(), axis.get_majorticklocs()
        assert np.sum((low <= ticks) & (ticks <= high)) >= 3
    plt.close(figure)
