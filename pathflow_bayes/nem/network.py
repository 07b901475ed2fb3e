"""One closed graph, scored against a screen."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import networkx as nx
import numpy as np
import pandas as pd

from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.nem import graphs
from pathflow_bayes.nem.kernel import SCORE, UNATTACHED
from pathflow_bayes.nem.problem import Problem
from pathflow_bayes.nem.screen import Screen

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from pathflow_bayes.show.drawing import Drawing


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """A transitively closed graph on a screen's signals.

    Attributes
    ----------
    score
        The log likelihood plus the log prior, as `nem.score` gives it.
    unattached
        The share of effects that hang on no signal, as given or learned.
    attachment_probabilities
        Effects by signals, with a last column for "unattached".
    """

    screen: Screen
    matrix: np.ndarray
    score: float
    log_likelihood: float
    unattached: float
    attachment_probabilities: pd.DataFrame
    problem: Problem

    @classmethod
    def of(cls, screen: Screen, problem: Problem, matrix: np.ndarray) -> "Network":
        """Score a graph and attach the effects to it."""
        state = problem.state(matrix)
        attachments = problem.attachments(state)
        likelihood, share = state.scalars[[SCORE, UNATTACHED]].tolist()
        return cls(
            screen,
            matrix,
            likelihood + problem.log_prior(matrix),
            likelihood,
            float(attachments[:, -1].mean()) if problem.evidence.best_only else share,
            attachment_table(attachments, screen),
            problem,
        )

    @cached_property
    def graph(self) -> nx.DiGraph:
        """An edge from each signal to every other that it reaches."""
        return graphs.to_networkx(self.matrix, self.screen.signals)

    @property
    def adjacency(self) -> pd.DataFrame:
        """The graph as 0s and 1s: from (rows) by to (columns)."""
        return graphs.by_pair(self.matrix.astype(int), self.screen.signals)

    @property
    def groups(self) -> list[tuple[str, ...]]:
        """The signals in groups that the data cannot order, upstream groups first."""
        return [self._named(group) for group in graphs.groups(self.matrix)]

    @property
    def reduction(self) -> nx.DiGraph:
        """The graph of `groups`, without the edges that paths imply."""
        reduced = nx.DiGraph()
        reduced.add_nodes_from(self.groups)
        links = graphs.direct_links(self.matrix)
        reduced.add_edges_from((self._named(above), self._named(below)) for above, below in links)
        return reduced

    @property
    def attachments(self) -> pd.DataFrame:
        """Each effect's most probable group, missing if it is unattached, and that probability."""
        members, table = graphs.groups(self.matrix), self.attachment_probabilities.to_numpy()
        by_group = np.column_stack([table[:, group].sum(axis=1) for group in (*members, [-1])])
        names = np.array([*map(graphs.group_name, self.groups), None])
        best = {"attached_to": names[by_group.argmax(axis=1)], "probability": by_group.max(axis=1)}
        return pd.DataFrame(best, self.screen.effects)

    def to_pathway(self, loops: bool = True) -> Pathway:
        """The transitive reduction, ready to fit. A screen has no signs, so all edges activate.

        The members of a group share its edges, and are joined in a feedback loop unless `loops`
        is False.
        """
        return graphs.to_pathway(self.matrix, self.screen.signals, loops)

    def draw(self) -> "Drawing":
        """The transitive reduction, with each group as one box."""
        from pathflow_bayes.show.nem_drawings import draw_closed_graph

        return draw_closed_graph(self.matrix, self.screen.signals)

    def plot_effects(self) -> "Figure":
        """The screen with its effects sorted by attachment, which shows the nesting."""
        from pathflow_bayes.show.nem_plots import plot_effects

        return plot_effects(self)

    def _named(self, group: list[int]) -> tuple[str, ...]:
        return tuple(self.screen.signals[signal] for signal in group)

    def _repr_svg_(self) -> str:
        return self.draw().svg

    def __repr__(self) -> str:
        return (
            f"<Network: {graphs.describe(self.matrix, self.screen.signals)}; "
            f"score {self.score:.2f}, unattached {self.unattached:.2f}>"
        )


def attachment_table(probabilities: np.ndarray, screen: Screen) -> pd.DataFrame:
    """Label attachment probabilities."""
    return pd.DataFrame(probabilities, screen.effects, [*screen.signals, "unattached"])


@dataclass(frozen=True, eq=False, repr=False)
class EdgeSupport:
    """A probability for each "reaches", from (rows) by to (columns), in `edge_probabilities`."""

    screen: Screen
    problem: Problem
    edge_probabilities: pd.DataFrame

    def consensus(self, threshold: float = 0.5) -> Network:
        """The closure of the edges that are more probable than `threshold`."""
        if not 0 <= threshold < 1:
            raise ValueError(f"threshold is a probability from 0 to below 1, not {threshold}.")
        support, least = self.edge_probabilities.to_numpy(), threshold + 1e-9
        matrix = graphs.assemble(self.problem.start, self.problem.rules.fixed, support, least)
        return Network.of(self.screen, self.problem, matrix)

    @property
    def graph(self) -> nx.DiGraph:
        """The consensus graph, with each edge's `probability`."""
        probability = self.edge_probabilities.to_numpy()
        matrix = self.consensus().matrix
        return graphs.to_networkx(matrix, self.screen.signals, probability=probability)

    def draw(self, threshold: float = 0.5) -> "Drawing":
        """The consensus graph, with its edges' probabilities."""
        from pathflow_bayes.show.nem_drawings import draw_closed_graph

        matrix, probabilities = self.consensus(threshold).matrix, self.edge_probabilities.to_numpy()
        return draw_closed_graph(matrix, self.screen.signals, probabilities)

    def plot(self) -> "Figure":
        """Every edge's probability, as a matrix."""
        from pathflow_bayes.show.nem_plots import plot_edge_probabilities

        order = [signal for group in self.consensus().groups for signal in group]
        return plot_edge_probabilities(self.edge_probabilities.loc[order, order])

    def _repr_svg_(self) -> str:
        return self.draw().svg
