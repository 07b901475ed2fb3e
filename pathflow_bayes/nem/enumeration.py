"""Every closed graph on a few signals: the best of them, and sums over all of them."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from pathflow_bayes.nem import census, kernel
from pathflow_bayes.nem.census import GRAPHS, MASS, Tables, Tally
from pathflow_bayes.nem.problem import Problem
from pathflow_bayes.parallel import Workers, map_tasks, stop_if_cancelled

# The number of closed graphs on 0, 1, 2, ... signals.
GRAPH_COUNTS = (1, 1, 4, 29, 355, 6_942, 209_527, 9_535_241)
MAX_EXACT_SIGNALS = len(GRAPH_COUNTS) - 1

_NODES = 14
# The quadrature covers the shares within this many nats of the best.
_SHARE_RANGE = 16.0
_TASKS = 16
_UNFILLED = -1e300


@dataclass(frozen=True, eq=False)
class Summary:
    """A posterior over closed graphs. `top` is a stack of the best, best first."""

    graphs: int
    top: np.ndarray
    top_probabilities: np.ndarray
    edges: np.ndarray
    attachments: np.ndarray
    unattached: float


def refuse_if_large(problem: Problem, instead: str) -> None:
    """Refuse at once what would run for days."""
    if problem.size > MAX_EXACT_SIGNALS:
        raise ValueError(
            f"{problem.size} signals have too many graphs to try them all; the limit is "
            f"{MAX_EXACT_SIGNALS} signals ({GRAPH_COUNTS[-1]:,} graphs). Use method={instead!r}."
        )


@cache
def closed_graphs(size: int) -> np.ndarray:
    """A stack of every closed graph on a very few signals."""
    return _as_graphs(np.array(_prefixes(np.ones((size, 1 << size), dtype=bool), size)))


def best_graph(problem: Problem, good: np.ndarray) -> np.ndarray:
    """The best closed graph. `good` shows where a learned unattached share lies."""
    # Graphs are ranked with a learned share integrated out, and the leaders then at their best.
    leaders = 1 if problem.unattached is not None else 2 * problem.size**2
    tables = _tables(problem, good, _SHARE_RANGE, summing=False)
    candidates = np.concatenate([_top_graphs(_tally(problem, tables, leaders, None)), [good]])
    learn = problem.unattached is None
    scores = kernel.score_each(problem.evidence, problem.state(good), candidates, learn)
    return candidates[np.argmax(scores + [problem.log_prior(graph) for graph in candidates])]


def enumerate_posterior(problem: Problem, good: np.ndarray, top: int, workers: Workers) -> Summary:
    """Sum over every closed graph, and over a learned unattached share with a uniform prior."""
    share_range = _SHARE_RANGE
    while True:
        tables = _tables(problem, good, share_range, summing=True)
        tally = _tally(problem, tables, top, workers)
        total, shares = tally.sums[MASS], tables.shares
        cut_off = tally.share_mass[[0, -1]] @ [shares[0] > 0.02, shares[-1] < 0.98] / total
        if tally.top_scores[0] > tables.reference + 100:
            good = _top_graphs(tally)[0]
        elif len(shares) > 1 and cut_off > 1e-3:
            share_range *= 4
        else:
            break
    graphs = _top_graphs(tally)
    attached = tally.attachment_mass.T / total
    return Summary(
        int(tally.sums[GRAPHS]),
        graphs,
        np.exp(tally.top_scores[: len(graphs)] - tables.reference) / total,
        (_bits(problem.size) @ tally.pattern_mass.T / total).clip(0, 1),
        np.column_stack([attached, 1 - attached.sum(axis=1)]).clip(0, 1),
        float(tally.share_mass @ shares / total),
    )


def _bits(size: int) -> np.ndarray:
    """Signal by pattern: whether the pattern holds the signal."""
    return (np.arange(1 << size) >> np.arange(size)[:, None] & 1).astype(np.uint8)


def _top_graphs(tally: Tally) -> np.ndarray:
    return _as_graphs(tally.top_patterns[tally.top_scores > _UNFILLED])


def _as_graphs(patterns: np.ndarray) -> np.ndarray:
    return _bits(patterns.shape[1])[:, patterns].transpose(1, 0, 2).copy()


def _tables(problem: Problem, good: np.ndarray, share_range: float, summing: bool) -> Tables:
    evidence, bits = problem.evidence, _bits(problem.size)
    logs = problem.shown(bits).T @ evidence.ratios
    shift = logs.max(axis=0)  # The empty pattern keeps this from falling below 0.
    none = np.exp(np.maximum(-shift, census.LOG_FLOOR)) * (problem.unattached != 0)
    shares, widths = _quadrature(problem, good, share_range)
    terms = np.exp(np.maximum(logs - shift, census.LOG_FLOOR))
    weights = np.exp(evidence.log_weights)
    reference = problem.score(good) - evidence.constant - problem.empty_prior
    reference += np.log(widths[len(widths) // 2])  # About what `good` scores, over all shares.
    negligible = np.log(census.LEFT_OUT / GRAPH_COUNTS[problem.size])
    broken = problem.rules.fixed[:, :, None] & (bits[:, None] != problem.start[:, :, None])
    return Tables(
        terms,
        weights,
        none,
        float(shift.sum()),
        problem.rules.log_odds.T @ bits,
        np.ascontiguousarray(~broken.any(axis=0)),
        shares,
        np.log(widths),
        np.maximum(terms * weights[-1], census.ROUGH_FLOOR).astype(np.float32),
        np.maximum(none, census.ROUGH_FLOOR).astype(np.float32),
        float(reference),
        float(reference + negligible) if summing else -_UNFILLED,
    )


def _quadrature(problem: Problem, good: np.ndarray, nats: float) -> tuple[np.ndarray, np.ndarray]:
    if problem.unattached is not None:
        return np.array([0.0 if problem.evidence.best_only else problem.unattached]), np.ones(1)
    state = problem.state(good)
    best, least = state.scalars[kernel.UNATTACHED], state.scalars[kernel.SCORE] - nats
    ends = []
    for outside in (0.0, 1.0):
        inside = best
        for _ in range(14):
            half = (inside + outside) / 2
            within = kernel.set_unattached(problem.evidence, state, half) > least
            inside, outside = (half, outside) if within else (inside, half)
        ends.append(outside)
    nodes, widths = np.polynomial.legendre.leggauss(round(_NODES * (nats / _SHARE_RANGE) ** 0.5))
    return ends[0] + (nodes + 1) / 2 * (ends[1] - ends[0]), widths / 2 * (ends[1] - ends[0])


def _prefixes(allowed: np.ndarray, columns: int) -> list[tuple[int, ...]]:
    prefixes: list[tuple[int, ...]] = [()]
    for j in range(columns):
        longer = []
        for prefix in prefixes:
            patterns, pattern = np.array(prefix, dtype=np.int64), 0
            while pattern := census.next_pattern(patterns, j, allowed, pattern):
                longer.append((*prefix, pattern))
        prefixes = longer
    return prefixes


def _tally(problem: Problem, tables: Tables, top: int, workers: Workers) -> Tally:
    # Longer prefixes make shorter calls to compiled code, which Ctrl-C cannot interrupt.
    work = GRAPH_COUNTS[problem.size] * (problem.effects + 100) * len(tables.shares)
    columns = min(int(np.searchsorted([3e8, 1e9, 1e11], work)), problem.size - 1)
    prefixes = _prefixes(tables.allowed, columns)
    tasks = [prefixes[first::_TASKS] for first in range(min(_TASKS, len(prefixes)))]
    parts = map_tasks(partial(_walk, problem, tables, top), tasks, workers)
    sums = [np.sum(arrays, axis=0) for arrays in zip(*(part[:4] for part in parts), strict=True)]
    scores = np.concatenate([part.top_scores for part in parts])
    best = np.argsort(-scores, kind="stable")[:top]
    return Tally._make([*sums, scores[best], np.concatenate([p.top_patterns for p in parts])[best]])


def _walk(problem: Problem, tables: Tables, top: int, prefixes: list[tuple[int, ...]]) -> Tally:
    tally = Tally(
        np.zeros(2),
        np.zeros(tables.priors.shape),
        np.zeros(len(tables.shares)),
        np.zeros(tables.weights.shape),
        np.full(top, _UNFILLED),
        np.zeros((top, problem.size), dtype=np.int64),
    )
    state = kernel.new_state(problem.evidence, problem.first_share)
    for prefix in prefixes:
        stop_if_cancelled()
        census.walk(problem.evidence, state, tables, np.array(prefix, dtype=np.int64), tally)
    return tally
