"""What a picture of one edge needs: the cells, the rate law, and the model's account of them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pathflow_bayes.ask.edges import plain_curve
from pathflow_bayes.compile.plan import Plan
from pathflow_bayes.compile.reading import Reading
from pathflow_bayes.describe.likelihoods import NUMPY
from pathflow_bayes.infer.draws import Draws

_SHOWN_CELLS = 30_000
_GRID = 60


@dataclass(frozen=True)
class EdgeView:
    """`fitted` is each cell's predicted median; `band` is the law's three quantiles on `grid`."""

    title: str
    parent: str
    child: str
    x: np.ndarray
    y: np.ndarray
    fitted: np.ndarray
    grid: np.ndarray
    band: np.ndarray


def edge_views(
    plan: Plan, draws: Draws, names: Iterable[str] | None, prob: float
) -> list[EdgeView]:
    """A view for each measured parent of each child, or for those that the named edges join."""
    pathway = plan.settings.pathway
    wanted = None if names is None else [pathway.edge(name, "edges") for name in names]
    views = []
    for reading in plan.readings.values():
        own = [edge for law in reading.equation.laws for edge in law.edges]
        asked = [edge for edge in own if wanted is None or edge.name in {e.name for e in wanted}]
        parents = [p.name for p in reading.equation.parents]
        shown = [
            p
            for p in parents
            if any(p in e.sources or not set(e.sources) & set(parents) for e in asked)
        ]
        if shown:
            cells = _cells(reading, draws)
        for parent in shown:
            direct = [e.name for e in own if parent in e.sources and e.target == reading.name]
            title = ", ".join(direct) or f"{parent} to {reading.name}, through hidden nodes"
            views.append(_view(reading, draws, title, parent, *cells, prob))
    if not views:
        raise ValueError("There is no edge from a measured parent to plot.")
    return views


def _cells(reading: Reading, draws: Draws) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows that are shown, their sizes, and the model's median for each."""
    rows = reading.rows(reading.cells)
    if len(rows) > _SHOWN_CELLS:
        rows = np.sort(np.random.default_rng(0).choice(rows, _SHOWN_CELLS, replace=False))
    equation, data, value = reading.equation, reading.data(rows=rows), draws.along(draws.central())
    noise = equation.noise(value, data)
    fitted = equation.likelihood.holding(0.0, noise)(*equation.expectation(value, data, NUMPY))
    return rows, data.get(("size",), np.ones(len(rows))), equation.recorded(fitted, noise)


def _view(
    reading: Reading,
    draws: Draws,
    title: str,
    parent: str,
    rows: np.ndarray,
    size: np.ndarray,
    fitted: np.ndarray,
    prob: float,
) -> EdgeView:
    x, y = (reading.cells.values[name][rows] for name in (parent, reading.name))
    x = x if reading.markers[parent].designed else x / size
    low, high = np.quantile(x[x > 0], [0.002, 0.998])
    grid = np.geomspace(low, high, _GRID) if x.min() > 0 else high * np.linspace(0, 1, _GRID) ** 3
    curves = plain_curve(reading, draws.across(draws.spaced(1000)), {parent: grid})
    band = np.quantile(curves, [(1 - prob) / 2, 0.5, (1 + prob) / 2], axis=0)
    return EdgeView(title, parent, reading.name, x, y / size, fitted / size, grid, band)
