"""Drawings of the networks that Nested Effects Models find."""

from collections.abc import Sequence

import networkx as nx
import numpy as np

from pathflow_bayes.nem import graphs
from pathflow_bayes.show.drawing import Attributes, Drawing, draw_network


def draw_closed_graph(
    matrix: np.ndarray, signals: Sequence[str], probabilities: np.ndarray | None = None
) -> Drawing:
    """Draw the transitive reduction, with each group of unordered signals as one box.

    A link between groups, and a group itself, shows the least probability among its pairs.
    """
    nodes: dict[str, Attributes] = {}
    for group in graphs.groups(matrix):
        names = [signals[signal] for signal in group]
        look: dict[str, object] = {}
        if len(group) > 1:
            rows = [", ".join(names[start : start + 4]) for start in range(0, len(names), 4)]
            if probabilities is not None:
                within = probabilities[np.ix_(group, group)] + np.eye(len(group))
                rows.append(f"({within.min():.2f})")
            look = {"label": "\n".join(rows), "peripheries": 2}
        nodes[names[0]] = look
    edges = [
        (
            signals[above[0]],
            signals[below[0]],
            {} if probabilities is None else _weighted(probabilities[np.ix_(above, below)].min()),
        )
        for above, below in graphs.direct_links(matrix)
    ]
    caption = "Double border: signals that the data cannot order" if any(nodes.values()) else ""
    return draw_network(nodes, edges, caption)


def draw_lags(graph: nx.DiGraph) -> Drawing:
    """Draw direct edges with their `lag` and `probability`."""
    edges = [
        (source, target, _weighted(data["probability"], f"lag {data['lag']:g}\n"))
        for source, target, data in graph.edges(data=True)
    ]
    return draw_network({name: {} for name in graph}, edges)


def _weighted(probability: float, heading: str = "") -> Attributes:
    return {"label": f" {heading} {probability:.2f} ", "penwidth": 0.3 + 2 * probability**2}
