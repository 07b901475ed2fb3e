"""What the NEM benchmarks measure against: plain NumPy, with no tricks."""

import time

import numpy as np

from pathflow_bayes import nem


def plain_score(ratios, graph, unattached):
    return np.log(unattached + (1 - unattached) * np.exp(ratios @ graph).mean(axis=1)).sum()


def plain_greedy(screen):
    """Insert-only hill climbing that rescores each candidate in full. Returns a closed matrix."""
    ratios = screen.log_ratios.to_numpy()
    graph, unattached = np.eye(ratios.shape[1]), 1 / (ratios.shape[1] + 1)
    best = plain_score(ratios, graph, unattached)
    while True:
        candidates = [
            np.maximum(graph, np.outer(graph[:, i], graph[j])) for i, j in np.argwhere(graph == 0)
        ]
        scores = [plain_score(ratios, candidate, unattached) for candidate in candidates]
        if not scores or max(scores) <= best:
            return graph
        graph, best = candidates[np.argmax(scores)], max(scores)


def timed(work, *arguments, **options):
    """The CPU seconds that a call takes, and its result. Other programs barely sway these."""
    start = time.process_time()
    result = work(*arguments, **options)
    return time.process_time() - start, result


def race(name, screen, target):
    """Time `auto` against the baseline on one core, and return the baseline's seconds."""
    nem.search(nem.simulate(10, 50, seed=0).screen)  # Loads the compiled code.
    baseline = timed(plain_greedy, screen)[0]
    default, fixed = (
        np.mean([timed(nem.search, screen, unattached=share, seed=seed)[0] for seed in range(5)])
        for share in (None, 1 / (len(screen.signals) + 1))
    )
    print(
        f"{name}: baseline {baseline:.2f} s; auto {default:.3f} s, {baseline / default:.0f} times "
        f"as fast; at the baseline's unattached share {fixed:.3f} s, {baseline / fixed:.0f} times "
        f"(target: {target})"
    )
    return baseline
