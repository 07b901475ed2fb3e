"""The posterior over closed graphs."""

import warnings
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pathflow_bayes.errors import unknown
from pathflow_bayes.nem import enumeration, graphs
from pathflow_bayes.nem.chains import Samples, run_chains
from pathflow_bayes.nem.climber import iterated_climb
from pathflow_bayes.nem.network import EdgeSupport, Network, attachment_table
from pathflow_bayes.nem.problem import Problem
from pathflow_bayes.nem.screen import Screen
from pathflow_bayes.parallel import Workers

if TYPE_CHECKING:
    import xarray

METHODS = ("auto", "exact", "mcmc")
# Chains agree if no edge's probability differs by more than this between any two of them.
AGREEMENT = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class ChainReport(ABC):
    """Whether a result's chains agree. An exact result has no chains, and always does."""

    samples: Samples | None

    @property
    @abstractmethod
    def signals(self) -> tuple[str, ...]:
        """The names of the graph's nodes."""

    @property
    def chain_edge_probabilities(self) -> pd.DataFrame:
        """Each chain's own probability for each edge: edges by chains."""
        signals = self.signals
        apart = ~np.eye(len(signals), dtype=bool)
        pairs = pd.MultiIndex.from_product([signals] * 2, names=["from", "to"])[apart.ravel()]
        values = 1 - self.samples.frequencies[:, apart, 0].T if self.samples else None
        return pd.DataFrame(values, pairs).rename_axis(columns="chain")

    @property
    def disagreement(self) -> float:
        """The largest difference between two chains in any edge's probability."""
        return (
            float(np.ptp(self.samples.frequencies[..., 0], axis=0).max()) if self.samples else 0.0
        )

    @property
    def converged(self) -> bool:
        """Whether the chains agree on every edge within 0.05."""
        return self.disagreement <= AGREEMENT

    @property
    def disagreements(self) -> pd.DataFrame:
        """The rows of `chain_edge_probabilities` that differ by over 0.05, worst first."""
        table = self.chain_edge_probabilities
        spread = table.max(axis=1) - table.min(axis=1)
        return table.loc[spread[spread > AGREEMENT].sort_values(ascending=False).index]

    def warn_of_disagreement(self) -> None:
        """Warn if the chains disagree."""
        if not self.converged:
            warnings.warn(
                f"The chains disagree on {len(self.disagreements)} edges, by up to "
                f"{self.disagreement:.2f}, so those averages are unreliable. The result's "
                "disagreements table lists them; a higher max_sweeps may settle them.",
                stacklevel=3,
            )

    def _verdict(self) -> str:
        if not self.samples:
            return "exact"
        verb = "agree within" if self.converged else "DISAGREE by up to"
        return f"{len(self.samples.graphs)} chains {verb} {self.disagreement:.3f}"


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(EdgeSupport, ChainReport):
    """The posterior over closed graphs.

    Attributes
    ----------
    edge_probabilities
        The probability that each signal (rows) reaches each other (columns).
    attachment_probabilities
        Effects by signals, with a last column for "unattached", averaged over graphs.
    top_networks, top_probabilities
        The most probable graphs, best first; `top_graphs` lists them.
    unattached
        The posterior mean of the share of unattached effects, or the share that was given.
    n_graphs
        The number of graphs enumerated, or of distinct graphs among the draws.
    """

    attachment_probabilities: pd.DataFrame
    top_matrices: np.ndarray
    top_probabilities: np.ndarray
    unattached: float
    n_graphs: int

    @property
    def signals(self) -> tuple[str, ...]:
        """The screen's signals."""
        return self.screen.signals

    @property
    def exact(self) -> bool:
        """Whether every graph was counted."""
        return self.samples is None

    @cached_property
    def top_networks(self) -> list[Network]:
        """The most probable graphs, best first."""
        return [Network.of(self.screen, self.problem, matrix) for matrix in self.top_matrices]

    @property
    def top_graphs(self) -> pd.DataFrame:
        """The most probable graphs in words, with their probabilities."""
        words = [graphs.describe(matrix, self.screen.signals) for matrix in self.top_matrices]
        return pd.DataFrame({"probability": self.top_probabilities, "graph": words})

    @cached_property
    def idata(self) -> "xarray.DataTree":
        """The chains, for ArviZ: `edge` by `pair`, `n_edges`, `log_likelihood`, `unattached`."""
        if not self.samples:
            raise ValueError("An exact posterior has no chains. For chains use method='mcmc'.")
        return self.samples.to_datatree(self.screen.signals, self.problem.unattached is None)

    def __repr__(self) -> str:
        consensus = graphs.describe(self.consensus().matrix, self.screen.signals)
        return f"<Posterior ({self._verdict()}): {consensus}>"


def posterior(
    screen: Screen,
    prior: Any = None,
    *,
    method: str = "auto",
    unattached: float | None = None,
    top: int = 10,
    chains: int = 4,
    draws: int = 1000,
    tolerance: float = 0.03,
    max_sweeps: int = 32_000,
    seed: int | None = None,
    workers: Workers = None,
) -> Posterior:
    """The probability of every edge, of the best graphs, and of each effect's attachment.

    Parameters
    ----------
    prior
        An `EdgePrior`, or anything that makes one. With none, all closed graphs are equally likely.
    method
        "exact" sums over every graph, up to 7 signals. "mcmc" runs tempered chains. "auto" is
        exact where it can be.
    unattached
        The share of effects that hang on no signal. None integrates it out, under a uniform prior.
    top
        How many of the best graphs to keep.
    chains, draws, tolerance, max_sweeps
        Each chain makes `draws` sweeps, and doubles its length until the chains agree on every
        edge within `tolerance`, or the next doubling would pass `max_sweeps`. It keeps `draws`.
        Between doublings the chains learn jumps between modes from one another's draws.
    """
    problem = Problem.of(screen, prior, unattached)
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if top < 1:
        raise ValueError(f"top must be at least 1, not {top}.")
    samples = None
    if method == "exact" or (method == "auto" and problem.size <= enumeration.MAX_EXACT_SIGNALS):
        enumeration.refuse_if_large(problem, "mcmc")
        good = iterated_climb(problem.preferring_sparse(), np.random.default_rng(0))
        summary = enumeration.enumerate_posterior(problem, good, top, workers)
    else:
        samples = run_chains(problem, 0, chains, draws, tolerance, max_sweeps, seed, workers)
        summary = _summary(samples, top)
    result = Posterior(
        screen=screen,
        samples=samples,
        problem=problem,
        edge_probabilities=graphs.by_pair(summary.edges, screen.signals),
        attachment_probabilities=attachment_table(summary.attachments, screen),
        top_matrices=summary.top,
        top_probabilities=summary.top_probabilities,
        unattached=summary.unattached,
        n_graphs=summary.graphs,
    )
    result.warn_of_disagreement()
    return result


def _summary(samples: Samples, top: int) -> enumeration.Summary:
    drawn = samples.graphs.reshape(-1, *samples.graphs.shape[2:])
    counts = Counter(map(bytes, drawn))
    best = counts.most_common(top)
    return enumeration.Summary(
        len(counts),
        np.array([np.frombuffer(graph, np.uint8).reshape(drawn.shape[1:]) for graph, _ in best]),
        np.array([count for _, count in best]) / len(drawn),
        samples.frequencies[..., 1].mean(axis=0),
        samples.attachments,
        float(samples.unattached.mean()),
    )
