"""A grid of small panels, and axes that suit intensities."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from pathflow_bayes.show import style


def panel_grid(count: int, most_columns: int = 4, header: float = 0.8) -> tuple[Figure, list[Axes]]:
    """`count` panels of one size, under `header` inches for a title or a legend."""
    columns = min(count, most_columns)
    rows = -(-count // columns)
    width, height = max(3.1 * columns, 5.5), 2.65 * rows + header
    figure = plt.figure(figsize=(width, height))
    # Fixed margins: an automatic layout would take longer than all the drawing.
    margins = {"left": 0.8 / width, "right": 1 - 0.2 / width, "bottom": 0.55 / height}
    grid = figure.add_gridspec(
        rows, columns, **margins, top=1 - header / height, wspace=0.33, hspace=0.48
    )
    panels = [figure.add_subplot(grid[number]) for number in range(count)]
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
        axes.locator_params(nbins=5)
    return figure, panels


def label(axes: Axes, title: str, across: str, up: str) -> None:
    """Name a panel and its axes. Long names get smaller type, so that panels do not collide."""

    def size(text: str, usual: float, room: int) -> float:
        return max(min(usual, usual * room / max(len(text), 1)), 6)

    # A fixed height spares matplotlib from measuring every tick to place the title.
    axes.set_title(style.literal(title), fontsize=size(title, 10, 36), y=1.0)
    axes.set_xlabel(style.literal(across), fontsize=size(across, 9, 40), labelpad=2)
    axes.set_ylabel(style.literal(up), fontsize=size(up, 9, 32), labelpad=2)


def plain_numbers(axis: Axis) -> None:
    """Label a logarithmic axis 10, 100 and not in powers, which are slow to typeset as well."""
    axis.set_major_formatter(FuncFormatter(lambda number, _: f"{number:g}".replace("-", "−")))
    axis.set_minor_locator(NullLocator())


def legend_above(
    figure: Figure, panels: list[Axes], title: str | None = None, place: Any = "upper center"
) -> None:
    """One legend for all the panels."""
    found: dict[str, Any] = {}
    for axes in panels:
        handles, names = axes.get_legend_handles_labels()
        found |= dict(zip(names, handles, strict=True))
    figure.legend(
        found.values(),
        found,
        loc=place,
        ncols=2 if figure.get_figwidth() < 9 else 4,
        frameon=False,
        fontsize=9,
        title=title and style.literal(title),
    )
