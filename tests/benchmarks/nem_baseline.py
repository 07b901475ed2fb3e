"""What the NEM benchmarks measure against: plain NumPy, with no tricks."""

import numpy as np


def plain_score(ratios, graph, unattached):
    logs = ratios @ graph
    top = np.maximum(logs.max(axis=1), 0)
    attached = np.exp(logs - top[:, None]).mean(axis=1)
    return np.sum(top + np.log(unattached * np.exp(-top) + (1 - unattached) * attached))


def plain_greedy(ratios, unattached):
    """Insert-only hill climbing that rescores each candidate in full."""
    graph = np.eye(ratios.shape[1])
    best = plain_score(ratios, graph, unattached)
    while True:
        candidates = [
            np.maximum(graph, np.outer(graph[:, i], graph[j])) for i, j in np.argwhere(graph == 0)
        ]
        scores = [plain_score(ratios, candidate, unattached) for candidate in candidates]
        if not scores or max(scores) <= best:
            return graph, best
        graph, best = candidates[np.argmax(scores)], max(scores)
