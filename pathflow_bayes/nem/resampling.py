"""How far to trust a graph: the bootstrap over effects, and the label permutation test."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from typing import TYPE_CHECKING, Any

import numpy as np

from pathflow_bayes.nem import graphs
from pathflow_bayes.nem.climber import iterated_climb
from pathflow_bayes.nem.network import EdgeSupport, Network
from pathflow_bayes.nem.problem import Problem
from pathflow_bayes.nem.relabelling import relabelled_scores
from pathflow_bayes.nem.screen import Screen
from pathflow_bayes.nem.strategies import Strategy, strategy_named
from pathflow_bayes.parallel import Workers, map_tasks, stop_if_cancelled

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Enough to share out evenly, and few enough that a cluster is sent the screen only so often.
_MOST_TASKS = 64
# 8! labellings: beyond that the test samples, unless the graph has few distinct ones.
_MOST_LABELLINGS = 40_320
# A replicate starts beside its answer, so it needs fewer idle rounds of kicks than a search.
_REPLICATE_PATIENCE = 2


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(EdgeSupport):
    """The share of `n` replicates whose best graph holds each edge, in `edge_probabilities`."""

    n: int

    def __repr__(self) -> str:
        consensus = graphs.describe(self.consensus().matrix, self.screen.signals)
        return f"<Bootstrap of {self.n:,} replicates: {consensus}>"


def bootstrap(
    screen: Screen,
    n: int = 1000,
    prior: Any = None,
    *,
    method: str = "auto",
    unattached: float | None = None,
    attachment: str = "marginal",
    seed: int | None = None,
    workers: Workers = None,
    progress: bool = False,
) -> Bootstrap:
    """Search `n` screens of effects drawn with replacement, and count each edge.

    The result is the same on any number of `workers`, and on a Dask client. The other arguments
    are those of `search`.
    """
    problem = Problem.of(screen, prior, unattached, attachment)
    if n < 1:
        raise ValueError(f"n must be at least 1 replicate, not {n}.")
    searched, strategy = problem.preferring_sparse(), strategy_named(method)
    first, *seeds = np.random.SeedSequence(seed).spawn(n + 1)
    if method == "auto":
        best = strategy(searched, np.random.default_rng(first))
        strategy = partial(iterated_climb, start=best, patience=_REPLICATE_PATIENCE)
    tasks = [seeds[start::_MOST_TASKS] for start in range(min(n, _MOST_TASKS))]
    label = "Bootstrap" if progress else None
    counts = map_tasks(partial(_count_edges, searched, strategy), tasks, workers, label)
    return Bootstrap(screen, problem, graphs.by_pair(np.sum(counts, axis=0) / n, screen.signals), n)


def _count_edges(problem: Problem, strategy: Strategy, seeds: list[Any]) -> np.ndarray:
    counts = np.zeros(problem.start.shape, dtype=int)
    for rng in map(np.random.default_rng, seeds):
        stop_if_cancelled()
        effects = np.sort(rng.integers(problem.effects, size=problem.effects))
        counts += strategy(problem.resampled(effects), rng)
    return counts


@dataclass(frozen=True, eq=False, repr=False)
class PermutationTest:
    """The share of relabellings of a graph that are at least as likely as the graph itself.

    `exact` says whether `null_scores` holds every distinct relabelling, or a sample.
    """

    p_value: float
    exact: bool
    log_likelihood: float
    null_scores: np.ndarray

    def plot(self) -> "Figure":
        """The relabelled graphs' log likelihoods, and the graph's own."""
        from pathflow_bayes.show.nem_plots import plot_permutations

        return plot_permutations(self)

    def __repr__(self) -> str:
        source = f"{'all' if self.exact else 'a sample of'} {len(self.null_scores):,} labellings"
        return f"<PermutationTest: p = {self.p_value:.3g}, from {source}>"


def permutation_test(
    screen: Screen,
    graph: Any,
    n: int = 9999,
    *,
    unattached: float | None = None,
    attachment: str | None = None,
    seed: int | None = None,
    workers: Workers = None,
) -> PermutationTest:
    """Test whether a graph fits better than the same shape with its labels shuffled.

    `graph` is a result or anything that `score` takes. A result brings its own `unattached` and
    `attachment`. The test is exact up to 8 signals, and beyond that if the graph has no more than
    `n` distinct labellings; otherwise it draws `n` of them.
    """
    if isinstance(graph, Network | EdgeSupport):
        unattached = graph.problem.unattached if unattached is None else unattached
        attachment = attachment or ("map" if graph.problem.evidence.best_only else None)
    problem = Problem.of(screen, None, unattached, attachment or "marginal")
    if n < 1:
        raise ValueError(f"n must be at least 1 permutation, not {n}.")
    matrix = graphs.closed_matrix(graph, screen.signals)
    orders = _distinct_labellings(matrix, n)
    exact = orders is not None
    if orders is None:
        orders = np.random.default_rng(seed).random((n, problem.size)).argsort(axis=1)
    tasks = np.array_split(orders, min(1 + len(orders) // 200, _MOST_TASKS))
    scores = np.concatenate(map_tasks(partial(relabelled_scores, problem, matrix), tasks, workers))
    own = problem.score(matrix)
    as_good = int(np.sum(scores >= own - 1e-7 - 1e-12 * abs(own)))
    p_value = as_good / len(scores) if exact else (as_good + 1) / (n + 1)
    return PermutationTest(p_value, exact, own, scores)


def _distinct_labellings(matrix: np.ndarray, most: int) -> np.ndarray | None:
    """One ordering of the signals for each distinct graph, or None if they are too many.

    Every distinct graph arises from equally many orderings, so counting these is exact.
    """
    size = len(matrix)
    if math.factorial(size) <= _MOST_LABELLINGS:
        orders = np.array(list(permutations(range(size))))
        relabelled = matrix[orders[:, :, None], orders[:, None, :]]
        distinct = dict(zip(map(bytes, relabelled), orders, strict=True))
        return np.array(list(distinct.values()))
    # One swap and one rotation generate every permutation.
    generators = (np.r_[1, 0, 2:size], np.roll(np.arange(size), 1))
    found, seen = [np.arange(size)], {np.packbits(matrix).tobytes()}
    for order in found:
        for other in (order[generator] for generator in generators):
            key = np.packbits(matrix[other][:, other]).tobytes()
            if key not in seen:
                seen.add(key)
                found.append(other)
        if len(found) > most:
            return None
    return np.array(found)
