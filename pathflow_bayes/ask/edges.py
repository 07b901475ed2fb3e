"""Each edge's ratio and slope by draw, and those of paths through hidden nodes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import networkx as nx
import numpy as np
import xarray as xr

from pathflow_bayes.ask.identification import Support
from pathflow_bayes.compile.plan import Plan
from pathflow_bayes.compile.reading import Reading
from pathflow_bayes.describe.elements import Edge
from pathflow_bayes.describe.kinetics import Values, drive, hill_exponent
from pathflow_bayes.describe.likelihoods import NUMPY
from pathflow_bayes.infer.draws import Draws

_NUDGE = 1e-4


@dataclass(frozen=True)
class Effect:
    """Draws for an edge or a path. `node` is the measured child that shows it."""

    name: str
    node: str
    ratio: np.ndarray
    slope: np.ndarray
    half_saturation: np.ndarray
    support: Support

    @property
    def detected(self) -> bool:
        """Whether the slope stands clear of zero, by about 2.6 standard errors."""
        low, middle = np.quantile(np.abs(self.slope), [0.025, 0.5])
        return bool(low > middle / 4)


def typical_levels(reading: Reading) -> dict[str, Any]:
    """The median positive level of each measured parent."""
    return {
        parent.name: reading.markers[parent.name].typical for parent in reading.equation.parents
    }


def plain_curve(reading: Reading, value: Values, levels: dict[str, Any]) -> np.ndarray:
    """The steady state of an untreated cell of average size, group and replicate."""
    data = reading.equation.untreated
    if reading.total_given:
        data["total",] = float(np.nanmedian(reading.cells.totals[reading.name]))
    return np.asarray(
        reading.equation.steady_state(typical_levels(reading) | levels, value, data, NUMPY)
    )


def effects(plan: Plan, idata: xr.DataTree) -> list[Effect]:
    """The pathway's edges in order, then each path from a measured node through hidden ones."""
    draws, by_law = Draws.of(idata["posterior"]), idata["log_prior"]["laws"]
    readers: dict[str, tuple[Reading, np.ndarray]] = {}
    for reading in plan.readings.values():
        names = [law.node.name for law in reading.equation.laws]
        log_prior = np.asarray(by_law.sel(submodel=names)).sum(axis=2).ravel()
        readers = dict.fromkeys(names, (reading, log_prior)) | readers
    found = [_edge(edge, draws, *readers[edge.target]) for edge in plan.settings.pathway.edges]
    return found + [path for name in plan.readings for path in _paths(draws, *readers[name])]


def _edge(edge: Edge, draws: Draws, reading: Reading, log_prior: np.ndarray) -> Effect:
    value, equation = draws.across(), reading.equation

    def nudged(factor: float, *key: str) -> Any:
        return value(*key) * (factor if key == ("rate_ratio", edge.name) else 1.0)

    above, below = (plain_curve(reading, partial(nudged, 1 + n), {}) for n in (_NUDGE, -_NUDGE))
    levels = typical_levels(reading)
    term = drive(edge, equation.activities(levels, value, equation.untreated, NUMPY), value)
    ratio = value("rate_ratio", edge.name)

    hidden = {law.node.name: law.node.total or 1.0 for law in equation.laws[:-1]}
    saturation = np.log(ratio * drive(edge, levels | hidden, value))[:, 0]
    slope, half = (above - below) / (2 * _NUDGE * term), ratio ** (-1 / hill_exponent(edge, value))
    support = Support.of(saturation, log_prior)
    return Effect(edge.name, reading.name, ratio[:, 0], slope[:, 0], half[:, 0], support)


def _paths(draws: Draws, reading: Reading, log_prior: np.ndarray) -> Iterator[Effect]:
    """A hidden node's ratios show only together, as the parent level of half the full response."""
    laws, value = reading.equation.laws, draws.across()
    # The child goes under another key, since in a loop it is also a parent.
    graph = nx.DiGraph()
    for law in laws:
        for edge in law.edges:
            target = edge.target if law is not laws[-1] else (edge.target,)
            graph.add_edges_from(((source, target) for source in edge.sources), sign=edge.sign)
    for parent, typical in typical_levels(reading).items():
        steps = nx.shortest_path(graph, parent, (reading.name,))
        if len(steps) == 2:
            continue
        arrows = [
            "->" if graph.edges[pair]["sign"] > 0 else "-|" for pair in nx.utils.pairwise(steps)
        ]
        names = [*steps[1:-1], reading.name]
        name = " ".join([parent, *(f"{a} {n}" for a, n in zip(arrows, names, strict=True))])

        def response(logs: Any, parent: str = parent, typical: float = typical) -> np.ndarray:
            return plain_curve(reading, value, {parent: typical * np.exp(logs)})

        low, high = np.full((draws.count, 1), -30.0), np.full((draws.count, 1), 30.0)
        first, last = response(low), response(high)
        for _ in range(30):
            middle = (low + high) / 2
            short = np.abs(response(middle) - first) < np.abs(last - first) / 2
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        slope = (response(_NUDGE) - response(-_NUDGE))[:, 0] / (2 * _NUDGE * typical)
        half, saturation = typical * np.exp(low[:, 0]), -low[:, 0]
        support = Support.of(saturation, log_prior)
        yield Effect(name, reading.name, 1 / half, slope, half, support)
