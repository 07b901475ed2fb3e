"""`Structure`: the posterior over networks, and the questions that can be put to it."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import networkx as nx
import numpy as np
import pandas as pd
import xarray as xr

from pathflow_bayes.ask.structure import knowledge
from pathflow_bayes.ask.structure.experiments import rank_knockdowns
from pathflow_bayes.ask.structure.mechanisms import Mechanism
from pathflow_bayes.ask.structure.panel import Panel
from pathflow_bayes.ask.structure.rates import averaged_rates
from pathflow_bayes.ask.structure.sampling import (
    Space,
    adjacency,
    among_measured,
    family_shares,
    through,
)
from pathflow_bayes.ask.structure.scores import Scores
from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.model import Model
from pathflow_bayes.nem.chains import Samples
from pathflow_bayes.nem.graphs import by_pair
from pathflow_bayes.nem.inference import ChainReport
from pathflow_bayes.nem.screen import Screen
from pathflow_bayes.parallel import Workers

if TYPE_CHECKING:
    from pathflow_bayes.show.drawing import Drawing

# An edge keeps a free Hill exponent if the data favour that by this many nats.
_COOPERATIVE = math.log(3)


@dataclass(frozen=True, eq=False, repr=False)
class Structure(ChainReport):
    """The result of `infer_structure`.

    Attributes
    ----------
    edge_probabilities
        The probability of each direct edge, of either sign: from (rows) by to (columns).
    pathway
        The network of measured nodes with the fewest expected mistakes, ready to fit.
    estimated_share
        By measured node, the probability of the parent sets that were scored only by regression.
    """

    screen: Screen | None
    samples: Samples
    edge_probabilities: pd.DataFrame
    pathway: Pathway
    estimated_share: pd.Series
    _panel: Panel
    _space: Space
    _draws: np.ndarray
    _chances: dict[Mechanism, float]
    _cooperative: frozenset[str]

    @classmethod
    def of(
        cls,
        panel: Panel,
        scores: Scores,
        space: Space,
        screen: Screen | None,
        graphs: np.ndarray,
        scalars: np.ndarray,
        draws: int,
    ) -> "Structure":
        """Sum up the chains' graphs and scalars, and keep so many `draws` of each chain."""
        measured, sweeps = len(panel.names), graphs.shape[1]
        kept = np.s_[:, :: max(sweeps // draws, 1)]
        present = np.array([adjacency(chain).mean(axis=0) for chain in graphs])
        frequencies = np.stack([1 - present, present], axis=-1)
        likelihoods, shares = np.moveaxis(scalars[kept], 2, 0)
        samples = Samples(
            adjacency(graphs[kept]), likelihoods, shares, frequencies, np.empty(0), sweeps
        )

        best = best_parents(adjacency(among_measured(graphs[kept], measured)), space.max_parents)
        families = family_shares(graphs, measured)
        scores.fit(family for family in enumerate(best) if family[1])
        chances: dict[Mechanism, float] = {}
        support: dict[str, float] = defaultdict(float)
        estimated = pd.Series(0.0, list(panel.names))
        for family, share in families.items():
            fitted = scores.fitted.get(family)
            estimated.iloc[family[0]] += share * bool(family[1] and not fitted)
            for mechanism, chance in scores.chances(family).items():
                chances[mechanism] = share * chance
                for edge, nats in fitted.cooperativity[mechanism].items() if fitted else ():
                    support[edge] += share * chance * (nats - _COOPERATIVE)
        cooperative = frozenset(edge for edge, nats in support.items() if nats > 0)
        options = (scores.chances(family) for family in enumerate(best))
        laws = (max(found, key=found.__getitem__) for found in options if found)
        edges = [edge for law in laws for edge in law.edges(cooperative)]
        joined = {name for edge in edges for name in (*edge.sources, edge.target)}
        return cls(
            screen=screen,
            samples=samples,
            edge_probabilities=by_pair(present.mean(axis=0), space.edges.names),
            pathway=panel.pathway(edges, filter(joined.__contains__, panel.names)),
            estimated_share=estimated,
            _panel=panel,
            _space=space,
            _draws=graphs[kept].reshape(-1, graphs.shape[2]),
            _chances=chances,
            _cooperative=cooperative,
        )

    @property
    def signals(self) -> tuple[str, ...]:
        """The nodes of the network: the measured ones, and then the `unmeasured`."""
        return self._space.edges.names

    @property
    def unmeasured(self) -> tuple[str, ...]:
        """The genes that only the screen has."""
        return self.signals[len(self._panel.names) :]

    @property
    def reach_probabilities(self) -> pd.DataFrame:
        """The probability that each node (rows) reaches each other by some path, as in a screen."""
        return by_pair(adjacency(through(self._draws)).mean(axis=0), self.signals)

    @cached_property
    def _roles(self) -> tuple[np.ndarray, np.ndarray]:
        """For each pair, given that one is the other's parent: it activates; it is in an AND."""
        place = {name: number for number, name in enumerate(self.signals)}
        sums = np.zeros((3, len(place), len(place)))
        for mechanism, chance in self._chances.items():
            for edge in mechanism.edges():
                roles = chance * np.array([1, edge.sign > 0, len(edge.sources) > 1])
                for source in edge.sources:
                    sums[:, place[source], place[edge.target]] += roles
        with np.errstate(invalid="ignore"):
            return sums[1] / sums[0], sums[2] / sums[0]

    def edges(self, least: float = 0.05) -> pd.DataFrame:
        """The edges with a probability of `least` or more, the most probable first.

        `reverse` is the probability of the opposite edge. `activates` and `in_and` are given the
        edge, and NaN where an end is unmeasured. `chain_spread` is the range among the chains.
        """
        present = self.edge_probabilities.to_numpy()
        columns = {
            "probability": present,
            "reverse": present.T,
            "activates": self._roles[0],
            "in_and": self._roles[1],
            "chain_spread": np.ptp(self.samples.frequencies[..., 1], axis=0),
        }
        pairs = pd.MultiIndex.from_product([self.signals] * 2, names=["from", "to"])
        table = pd.DataFrame({name: values.ravel() for name, values in columns.items()}, pairs)
        table = table[((present >= least) & ~np.eye(len(present), dtype=bool)).ravel()]
        return table.sort_values("probability", ascending=False, kind="stable")

    def mechanisms(self, least: float = 0.05) -> pd.DataFrame:
        """By measured node, each whole rate law with a probability of `least` or more."""
        rows = sorted(
            (self.signals.index(law.child), -chance, law.child, str(law))
            for law, chance in self._chances.items()
            if chance >= least
        )
        table = pd.DataFrame(
            [(node, law, -chance) for _, chance, node, law in rows],
            columns=["node", "mechanism", "probability"],
        )
        return table.set_index(["node", "mechanism"])

    def model(self) -> Model:
        """`pathway` with the cells and the options that were given, as a `Model`."""
        if not self.pathway.edges:
            raise ValueError("No edge is probable, so there is nothing to fit. See .edges().")
        return Model.of(self._panel.settings(self.pathway), self._panel.cells.frame)

    def rates(
        self,
        prob: float = 0.95,
        *,
        least: float = 0.25,
        seed: int | None = 0,
        workers: Workers = None,
    ) -> pd.DataFrame:
        """Each probable edge's ratio and slope, averaged over the mechanisms that hold it.

        The intervals are given that the edge exists, and read as those of `Fit.summary`. They rest
        on fits of so many `mechanisms`, which have the share `covered` of the edge's probability.
        """
        given = (self._panel, self._chances, self._cooperative)
        return averaged_rates(*given, least, prob, seed, workers)

    def against_prior(self) -> pd.DataFrame:
        """Where the data confirm, contradict or add to the prior knowledge, surprises first."""
        present = self.edge_probabilities.to_numpy()
        return knowledge.against_prior(self._space.edges, present, self._roles[0])

    def next_knockdowns(self) -> pd.DataFrame:
        """The genes by what a clean knock-down, read out on all the others, would settle.

        `edges_settled` is the expected fall in the number of edges on which two draws from the
        posterior differ, and `bits` the information in the outcome.
        """
        return rank_knockdowns(self._draws, self.signals)

    @cached_property
    def idata(self) -> xr.DataTree:
        """The chains, for ArviZ: `edge` by `pair`, `n_edges`, `log_likelihood`, `unattached`."""
        return self.samples.to_datatree(self.signals, self._space.screen.unattached is None)

    def plot(self, least: float = 0.2) -> "Drawing":
        """The edges with a probability of `least` or more, each labelled with it."""
        from pathflow_bayes.show.structure import draw_edges

        return draw_edges(self.signals, self.unmeasured, self.edges(least))

    def plot_against_prior(self) -> "Drawing":
        """`against_prior` as a network, coloured by verdict."""
        from pathflow_bayes.show.structure import draw_verdicts

        return draw_verdicts(self.signals, self.unmeasured, self.against_prior())

    def __repr__(self) -> str:
        edges = ", ".join(edge.name for edge in self.pathway.edges) or "no probable edge"
        return f"<Structure ({self._verdict()}): {edges}>"


def best_parents(graphs: np.ndarray, max_parents: int) -> list[int]:
    """Masks of parents. Each pair takes the likeliest of its three states that a DAG allows."""
    present = graphs.mean(axis=(0, 1))
    margins = present - (1 - present - present.T)
    chosen = nx.DiGraph()
    chosen.add_nodes_from(range(len(present)))
    for i, j in sorted(np.argwhere(margins > 0).tolist(), key=lambda pair: -present[*pair]):
        if chosen.in_degree(j) < max_parents and not nx.has_path(chosen, j, i):
            chosen.add_edge(i, j)
    return [sum(1 << parent for parent in chosen.predecessors(node)) for node in chosen]
