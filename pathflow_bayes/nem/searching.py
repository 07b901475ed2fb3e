"""Scoring one graph, and finding the best."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pathflow_bayes.describe.beliefs import NO_OPINION, as_edge_prior
from pathflow_bayes.nem import graphs
from pathflow_bayes.nem.network import Network
from pathflow_bayes.nem.problem import Problem
from pathflow_bayes.nem.screen import Screen
from pathflow_bayes.nem.strategies import strategy_named
from pathflow_bayes.parallel import Workers, map_tasks

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def score(
    screen: Screen,
    graph: Any,
    unattached: float | None = None,
    *,
    attachment: str = "marginal",
    prior: Any = None,
) -> float:
    """The log likelihood of a graph, plus its log prior if there is a `prior`.

    `graph` is a DiGraph, a Pathway, a result, a list of pairs or a square table, and is closed
    first. The other arguments are those of `search`.
    """
    problem = Problem.of(screen, prior, unattached, attachment)
    return problem.score(graphs.closed_matrix(graph, screen.signals))


def search(
    screen: Screen,
    prior: Any = None,
    *,
    method: str = "auto",
    unattached: float | None = None,
    attachment: str = "marginal",
    restarts: int = 1,
    seed: int | None = None,
    workers: Workers = None,
) -> Network:
    """Find the closed graph with the highest score.

    Parameters
    ----------
    prior
        An `EdgePrior`, or anything that makes one. With none, all closed graphs are equally likely.
    method
        "auto", "exhaustive", "greedy", "pairwise", "triples", "modules", "annealing" or
        "alternating". "auto" is exact on a few signals, and the strongest search on more.
    unattached
        The share of effects that hang on no signal. None learns it.
    attachment
        "marginal" integrates out where each effect hangs; "map" takes its best place.
    restarts
        Independent runs of "auto" or "annealing", shared among `workers`. The best one wins.
    """
    problem = Problem.of(screen, prior, unattached, attachment)
    if restarts < 1:
        raise ValueError(f"restarts must be at least 1, not {restarts}.")
    searched = problem.preferring_sparse()
    run = partial(strategy_named(method), searched)
    found = map_tasks(run, np.random.default_rng(seed).spawn(restarts), workers)
    return Network.of(screen, problem, max(found, key=searched.score))


def select_effects(screen: Screen, prior: Any = None, **options: Any) -> Network:
    """Keep the effects that the graph explains, and search again, until the choice is stable.

    An effect is kept if it is likelier attached than unattached. The result's `screen` holds
    those effects. `options` are those of `search`.
    """
    found = search(screen, prior, **options)
    whole, seen = Problem.of(screen, unattached=0.5), set()
    while True:
        kept = whole.attachments(whole.state(found.matrix))[:, -1] < 0.5 - 1e-9
        if not kept.any():
            raise ValueError("No effect is likelier attached than unattached: none is relevant.")
        if kept.tobytes() in seen:
            return found
        seen.add(kept.tobytes())
        found = search(screen.select(kept), prior, **options)


@dataclass(frozen=True, eq=False, repr=False)
class ScalePath:
    """The best graph at each scale of a prior, from firm to loose.

    Attributes
    ----------
    table
        By scale: the graph, its log likelihood, and how many believed edges it has `kept` and
        `dropped` and how many others it has `added`.
    edges
        Scales by the edges that are believed or ever found: whether the graph has the edge.
    beliefs
        The prior belief in each of those edges.
    """

    networks: dict[float, Network]
    table: pd.DataFrame
    edges: pd.DataFrame
    beliefs: pd.Series

    def plot(self) -> "Figure":
        """Which edges the graph holds at each scale, and what that costs in likelihood."""
        from pathflow_bayes.show.nem_plots import plot_scale_path

        return plot_scale_path(self)

    def _repr_html_(self) -> str:
        return str(self.table.to_html())

    def __repr__(self) -> str:
        return repr(self.table)


def scale_path(
    screen: Screen,
    prior: Any,
    scales: Iterable[float] | None = None,
    *,
    workers: Workers = None,
    **options: Any,
) -> ScalePath:
    """Search at each of `scales`, by default 0.001 to 10. `options` are those of `search`.

    The scales are shared among `workers`.
    """
    prior, signals = as_edge_prior(prior), screen.signals
    scales = sorted(set(map(float, np.logspace(-3, 1, 13) if scales is None else scales)))
    if not scales:
        raise ValueError("scales is empty; give at least one.")
    run = partial(search, screen, workers=1, **options)
    networks = dict(
        zip(scales, map_tasks(run, map(prior.with_scale, scales), workers), strict=True)
    )
    belief = prior.reaches(signals).belief
    found = np.array([network.adjacency.to_numpy(bool) for network in networks.values()])
    believed, index = belief > NO_OPINION, pd.Index(scales, name="scale")
    table = {
        "log_likelihood": [network.log_likelihood for network in networks.values()],
        "kept": (found & believed).sum(axis=(1, 2)),
        "dropped": (~found & believed).sum(axis=(1, 2)),
        "added": (found & ~believed).sum(axis=(1, 2)),
        "graph": [graphs.describe(network.matrix, signals) for network in networks.values()],
    }
    listed = believed | found.any(axis=0)
    names = [f"{signals[i]} -> {signals[j]}" for i, j in np.argwhere(listed)]
    edges = pd.DataFrame(found[:, listed], index, names)
    return ScalePath(networks, pd.DataFrame(table, index), edges, pd.Series(belief[listed], names))
