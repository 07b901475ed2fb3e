"""The model written out plainly, to check the compiled code against."""

from functools import cache
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import logsumexp

from pathflow_bayes import nem

REFERENCE = Path(__file__).parents[1] / "reference"

# With unattached = 1 / (n + 1).
BEST_KNOWN = {
    "n10_s1": 1793.62,
    "n10_s2": 1251.15,
    "n10_s3": 2657.81,
    "n20_s1": 3513.05,
    "n20_s2": 3213.60,
    "n20_s3": 4530.68,
    "n30_s1": 4201.81,
    "n30_s2": 12173.40,
    "n30_s3": 5943.75,
}


def reference_table(name):
    return pd.read_csv(REFERENCE / "screens" / f"{name}.csv", index_col=0)


def reference_screen(name):
    return nem.Screen.from_log_ratios(reference_table(name))


def is_closed(matrix):
    matrix = np.asarray(matrix, dtype=int)
    return np.array_equal(matrix @ matrix > 0, matrix > 0) and matrix.diagonal().all()


@cache
def closed_graphs(size):
    """Every matrix of 0s and 1s is tried."""
    matrices = np.tile(np.eye(size, dtype=np.uint8), (2 ** (size * size - size), 1, 1))
    matrices[:, ~np.eye(size, dtype=bool)] = list(product([0, 1], repeat=size * size - size))
    return np.array([matrix for matrix in matrices if is_closed(matrix)])


def joint_logs(ratios, shown, unattached, weights=None):
    """Effects by signals, then none: the log of prior times likelihood."""
    weights = 1 / shown.shape[1] if weights is None else weights
    with np.errstate(divide="ignore"):
        attached = np.asarray(ratios) @ shown + np.log((1 - unattached) * weights)
        return np.column_stack([attached, np.full(len(attached), np.log(unattached))])


def log_likelihood(ratios, shown, unattached, weights=None):
    return logsumexp(joint_logs(ratios, shown, unattached, weights), axis=1).sum()


def wrong_edges(found, truth):
    return len(nx.symmetric_difference(nx.DiGraph(found), nx.DiGraph(truth)).edges)


def random_lag_graph(rng, size=6):
    """A random tree of lags 1 to 3, with a shortcut that is faster than the path it bypasses."""
    names = [f"S{number}" for number in rng.permutation(size)]
    graph = nx.DiGraph()
    for child in range(1, size):
        graph.add_edge(names[rng.integers(child)], names[child], lag=int(rng.integers(1, 4)))
    delays = nx.single_source_dijkstra_path_length(graph, names[0], weight="lag")
    last = max(delays, key=delays.get)
    if not graph.has_edge(names[0], last):
        graph.add_edge(names[0], last, lag=int(rng.integers(1, delays[last])))
    return graph
