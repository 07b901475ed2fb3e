"""Closed graphs as users hold them (networkx, tables, pathways) and as the kernel does."""

from collections.abc import Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from pathflow_bayes.describe.elements import Edge, Node
from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.errors import unknown
from pathflow_bayes.nem import moves


def as_networkx(graph: Any, signals: Sequence[str] | None = None) -> nx.DiGraph:
    """Read a DiGraph, a Pathway, a result, a square matrix or a list of edges."""
    if isinstance(graph, nx.DiGraph):
        return graph
    if isinstance(graph, Pathway):
        return graph.to_networkx()
    if isinstance(getattr(graph, "graph", None), nx.DiGraph):
        return graph.graph
    if isinstance(graph, list | tuple | set) and all(len(edge) == 2 for edge in graph):
        return nx.DiGraph(list(graph))
    if isinstance(graph, np.ndarray) and signals and graph.shape == (len(signals),) * 2:
        graph = pd.DataFrame(graph, signals, signals)
    if not isinstance(graph, pd.DataFrame) or not graph.isin([0, 1]).all(axis=None):
        raise ValueError(
            f"Cannot read this {type(graph).__name__} as a graph. Give a networkx.DiGraph, a "
            "Pathway, a list of pairs, or a square table of 0 and 1 with a row for each signal."
        )
    result = nx.DiGraph()
    result.add_nodes_from([*graph.index, *graph.columns])
    result.add_edges_from((graph.index[i], graph.columns[j]) for i, j in np.argwhere(graph))
    return result


def nodes_of(graph: Any) -> list[str]:
    """The names in a graph."""
    return [str(node) for node in as_networkx(graph)]


def closed_matrix(graph: Any, signals: Sequence[str]) -> np.ndarray:
    """Who reaches whom among `signals`, also by way of hidden nodes."""
    graph = as_networkx(graph, signals)
    position = {signal: index for index, signal in enumerate(signals)}
    for node, hidden in graph.nodes(data="hidden"):
        if str(node) not in position and not hidden:
            raise unknown("signal", node, signals, "The graph")
        position.setdefault(str(node), len(position))
    matrix = np.eye(len(position), dtype=np.uint8)
    for source, target in graph.edges():
        matrix[position[str(source)], position[str(target)]] = 1
    moves.close(matrix)
    return matrix[: len(signals), : len(signals)].copy()


def to_networkx(matrix: np.ndarray, signals: Sequence[str], **values: np.ndarray) -> nx.DiGraph:
    """A DiGraph without self-loops. Each matrix in `values` becomes an edge attribute."""
    graph = nx.DiGraph()
    graph.add_nodes_from(signals)
    graph.add_edges_from(
        (signals[i], signals[j], {name: table[i, j].item() for name, table in values.items()})
        for i, j in np.argwhere(matrix)
        if i != j
    )
    return graph


def by_pair(matrix: np.ndarray, signals: Sequence[str]) -> pd.DataFrame:
    """A table of from (rows) by to (columns), with zeros on the diagonal."""
    apart = ~np.eye(len(signals), dtype=bool)
    return pd.DataFrame(matrix * apart, list(signals), list(signals)).rename_axis(
        index="from", columns="to"
    )


def groups(matrix: np.ndarray) -> list[list[int]]:
    """The sets of signals that reach each other, upstream ones first."""
    leaders = (matrix & matrix.T).argmax(axis=1)
    order = sorted(set(leaders), key=lambda leader: (matrix[:, leader].sum(), leader))
    return [np.flatnonzero(leaders == leader).tolist() for leader in order]


def direct_links(matrix: np.ndarray) -> list[tuple[list[int], list[int]]]:
    """The transitive reduction, as pairs of groups."""
    members = groups(matrix)
    leaders = [group[0] for group in members]
    strict = matrix[np.ix_(leaders, leaders)] - np.eye(len(leaders))
    return [(members[a], members[b]) for a, b in np.argwhere((strict > 0) & (strict @ strict == 0))]


def to_pathway(matrix: np.ndarray, signals: Sequence[str], loops: bool) -> Pathway:
    """The transitive reduction. Members of a group share its edges; `loops` joins them too."""
    pairs = [(i, j) for above, below in direct_links(matrix) for i in above for j in below]
    for group in groups(matrix):
        if loops and len(group) > 1:
            pairs += zip(group, group[1:] + group[:1], strict=True)
    return Pathway([Edge((signals[i],), signals[j]) for i, j in pairs], map(Node, signals))


def assemble(
    start: np.ndarray, fixed: np.ndarray, support: np.ndarray, least: float = 1.0
) -> np.ndarray:
    """Close the edges with at least this support, best first, skipping any that break a rule."""
    graph = start.copy()
    for i, j in sorted(
        np.argwhere(support >= least), key=lambda pair: -float(support[tuple(pair)])
    ):
        if not graph[i, j]:
            trial = graph.copy()
            moves.step(trial, moves.INSERT, i, j)
            graph = graph if (fixed & (trial != start)).any() else trial
    return graph


def group_name(members: Sequence[str]) -> str:
    """A group as results show it: `rel <-> key`."""
    return " <-> ".join(members)


def describe(matrix: np.ndarray, signals: Sequence[str]) -> str:
    """The transitive reduction in one line."""

    def name(group: list[int]) -> str:
        text = group_name([signals[signal] for signal in group])
        return f"({text})" if len(group) > 1 else text

    links = direct_links(matrix)
    linked = {group[0] for link in links for group in link}
    parts = [f"{name(above)} -> {name(below)}" for above, below in links]
    return ", ".join(parts + [name(group) for group in groups(matrix) if group[0] not in linked])
