"""Dynamic NEMs (Fröhlich, Praveen and Tresch 2011): direct edges, each with a time lag.

An effect shows at time t once the fastest path to its signal is no longer than t.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
import pandas as pd

from pathflow_bayes.describe.beliefs import as_edge_prior
from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.nem import graphs
from pathflow_bayes.nem.chains import Samples, run_chains
from pathflow_bayes.nem.inference import ChainReport
from pathflow_bayes.nem.moves import Rules
from pathflow_bayes.nem.network import attachment_table
from pathflow_bayes.nem.problem import Problem
from pathflow_bayes.nem.screen import Screen
from pathflow_bayes.nem.time_course import TimeCourse
from pathflow_bayes.parallel import Workers

if TYPE_CHECKING:
    import xarray
    from matplotlib.figure import Figure

    from pathflow_bayes.show.drawing import Drawing


@dataclass(frozen=True, eq=False, repr=False)
class DynamicPosterior(ChainReport):
    """The posterior over direct edges and their lags. Lags are in the units of the times."""

    samples: Samples
    screen: Screen
    step: float
    learned_unattached: bool

    @property
    def signals(self) -> tuple[str, ...]:
        """The time course's signals."""
        return self.screen.signals

    @property
    def edge_probabilities(self) -> pd.DataFrame:
        """The probability of each direct edge: from (rows) by to (columns)."""
        return graphs.by_pair(self._by_lag.sum(axis=-1).clip(0, 1), self.screen.signals)

    @property
    def lag_probabilities(self) -> pd.DataFrame:
        """Edges by lags: the probability that the edge exists and has that lag."""
        apart = ~np.eye(len(self.screen.signals), dtype=bool)
        lags = pd.Index(self.step * np.arange(1, self._by_lag.shape[-1] + 1), name="lag")
        return pd.DataFrame(self._by_lag[apart], self.chain_edge_probabilities.index, lags)

    @property
    def lags(self) -> pd.DataFrame:
        """Each edge's most probable lag, should it exist; missing if no draw holds the edge."""
        best = np.where(self._by_lag.any(axis=-1), self._by_lag.argmax(axis=-1) + 1, np.nan)
        return graphs.by_pair(best * self.step, self.screen.signals)

    @property
    def attachment_probabilities(self) -> pd.DataFrame:
        """Effects by signals, with a last column for "unattached"."""
        return attachment_table(self.samples.attachments, self.screen)

    @property
    def graph(self) -> nx.DiGraph:
        """The edges that are more probable than not, each with its `probability` and `lag`."""
        return self.consensus()

    @cached_property
    def idata(self) -> "xarray.DataTree":
        """The chains, for ArviZ. `lag` is 0 where there is no `edge`."""
        lag = self.samples.graphs * self.step
        return self.samples.to_datatree(self.screen.signals, self.learned_unattached, lag=lag)

    def consensus(self, threshold: float = 0.5) -> nx.DiGraph:
        """The edges that are more probable than `threshold`."""
        probability, lag = self.edge_probabilities.to_numpy(), self.lags.to_numpy()
        signals = self.screen.signals
        return graphs.to_networkx(
            probability > threshold, signals, probability=probability, lag=lag
        )

    def describe(self) -> str:
        """The consensus in one line."""
        edges = [f"{a} -> {b} (lag {lag:g})" for a, b, lag in self.graph.edges(data="lag")]
        return ", ".join(edges) or "no edge"

    def to_pathway(self, threshold: float = 0.5) -> Pathway:
        """The consensus as a pathway of activating edges."""
        return Pathway.from_networkx(self.consensus(threshold))

    def draw(self, threshold: float = 0.5) -> "Drawing":
        """The consensus, with each edge's lag and probability."""
        from pathflow_bayes.show.nem_drawings import draw_lags

        return draw_lags(self.consensus(threshold))

    def plot(self) -> "Figure":
        """Every edge's probability, as a matrix."""
        from pathflow_bayes.show.nem_plots import plot_edge_probabilities

        return plot_edge_probabilities(self.edge_probabilities, "Probability of a direct edge")

    @property
    def _by_lag(self) -> np.ndarray:
        return self.samples.frequencies[..., 1:].mean(axis=0)

    def _repr_svg_(self) -> str:
        return self.draw().svg

    def __repr__(self) -> str:
        return f"<DynamicPosterior ({self._verdict()}): {self.describe()}>"


def dynamic_posterior(
    course: TimeCourse,
    prior: Any = None,
    *,
    edge_probability: float | None = None,
    unattached: float | None = None,
    chains: int = 4,
    draws: int = 1000,
    tolerance: float = 0.03,
    max_sweeps: int = 32_000,
    seed: int | None = None,
    workers: Workers = None,
) -> DynamicPosterior:
    """The posterior over direct edges and their lags, from a time course.

    Each edge is present with `edge_probability`, by default one over the number of signals, and
    `prior` shifts those odds. All lags up to the last time are equally likely. The other
    arguments are those of `posterior`.
    """
    if not isinstance(course, TimeCourse):
        raise ValueError(f"Expected a nem.TimeCourse, not a {type(course).__name__}.")
    screen, steps = course.stacked()
    signals, longest = screen.signals, int(steps.max())
    chance = 1 / max(len(signals), 2) if edge_probability is None else edge_probability
    if not 0 < chance < 1:
        raise ValueError(f"edge_probability must lie between 0 and 1, not {chance}.")
    prior = as_edge_prior(prior)
    prior.check_names(signals)
    edges = prior.direct(signals)
    log_odds = edges.log_odds + math.log(chance / (1 - chance) / longest)
    problem = Problem.of(screen, None, unattached)
    problem = replace(
        problem,
        evidence=problem.evidence._replace(deadlines=steps + 1),
        rules=Rules(log_odds, edges.required | edges.forbidden),
        start=edges.required.astype(np.uint8),
    )
    samples = run_chains(problem, longest, chains, draws, tolerance, max_sweeps, seed, workers)
    result = DynamicPosterior(samples, screen, course.step, unattached is None)
    result.warn_of_disagreement()
    return result
