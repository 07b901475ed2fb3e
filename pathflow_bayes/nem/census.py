"""The compiled walk over every closed graph.

A graph is built one column at a time, as the bit pattern of the signals that reach that column's
signal. Graphs that share their first columns share the sum of those columns' terms.
"""

import math
from typing import NamedTuple

import numpy as np

from pathflow_bayes.nem import kernel
from pathflow_bayes.nem.kernel import SHIFTS, Evidence, State
from pathflow_bayes.nem.vectormath import inlined, inner, jit, sum_log_blend

# Terms are held above this floor; a sum anywhere near it is redone by the kernel.
LOG_FLOOR = -460.0
_NEAR_FLOOR = 1e-170
# Ten million graphs this far below the best hold under 1e-10 of the posterior together.
_NEGLIGIBLE = 40.0

# Positions in Tally.sums.
GRAPHS, MASS = range(2)


class Tables(NamedTuple):
    """All that the walk reads. Likelihoods are relative to a shift for each effect."""

    terms: np.ndarray  # pattern by effect
    weights: np.ndarray  # signal by effect
    none: np.ndarray  # effect
    shifts: float  # the sum of the shifts
    priors: np.ndarray  # signal by pattern: the column's log prior odds
    allowed: np.ndarray  # signal by pattern
    shares: np.ndarray  # quadrature nodes for the unattached share; one if it is fixed
    log_widths: np.ndarray  # their log weights
    slack: float  # the most that any share can gain on the middle one
    reference: float  # a score near the best, to which masses are relative
    summing: bool  # False if only the best graphs are wanted


class Tally(NamedTuple):
    """All that the walk writes."""

    sums: np.ndarray
    pattern_mass: np.ndarray  # signal by pattern
    share_mass: np.ndarray  # node
    attachment_mass: np.ndarray  # signal by effect
    top_scores: np.ndarray  # best first
    top_patterns: np.ndarray


@jit
def next_pattern(patterns: np.ndarray, j: int, allowed: np.ndarray, after: int) -> int:
    """The next smaller pattern for column j that is closed with the earlier columns, or 0."""
    room = allowed.shape[1] - 1
    for i in range(j):
        if patterns[i] >> j & 1:
            room &= patterns[i]
    own = 1 << j
    room &= ~own
    while after != own:
        after = (((after & ~own) - 1) & room) | own
        needed = 0
        for i in range(j):
            needed |= patterns[i] * (after >> i & 1)
        if needed & ~after == 0 and allowed[j, after]:
            return after
    return 0


@jit
def walk(
    evidence: Evidence, state: State, tables: Tables, prefix: np.ndarray, tally: Tally
) -> None:
    """Add every closed graph that begins with these columns to the tally."""
    terms, weights, none = tables.terms, tables.weights, tables.none
    size, effects = weights.shape
    patterns, priors = np.zeros(size, np.int64), np.zeros(size + 1)
    attached = np.zeros((size + 1, effects))
    # What each unit of a column's term adds to the attachment mass, summed over the graphs below.
    flows, flowing = np.zeros((size + 1, effects)), np.zeros(size + 1, np.bool_)
    scores = np.empty(tables.shares.size)
    share = tables.shares[scores.size // 2]
    if evidence.best_only:
        attached[0] = none
    j = 0
    while j >= 0:
        pattern = patterns[j]
        if flowing[j + 1]:
            flowing[j], flowing[j + 1] = True, False
            for e in range(effects):
                tally.attachment_mass[j, e] += flows[j + 1, e] * weights[j, e] * terms[pattern, e]
                flows[j, e] += flows[j + 1, e]
                flows[j + 1, e] = 0.0
        if j < prefix.size:
            pattern = 0 if pattern else prefix[j]
        else:
            pattern = next_pattern(patterns, j, tables.allowed, pattern)
        patterns[j] = pattern
        if not pattern:
            j -= 1
            continue
        priors[j + 1] = priors[j] + tables.priors[j, pattern]
        before, after = attached[j], attached[j + 1]
        if evidence.best_only:
            for e in range(effects):
                after[e] = max(before[e], size * weights[j, e] * terms[pattern, e])
        else:
            for e in range(effects):
                after[e] = before[e] + weights[j, e] * terms[pattern, e]
        if j + 1 < size:
            j += 1
            continue
        tally.sums[GRAPHS] += 1
        middle = priors[size] + tables.shifts + sum_log_blend(share, none, 1 - share, after)
        least = tally.top_scores[-1]
        if tables.summing:
            least = min(least, tables.reference - _NEGLIGIBLE)
        if middle + tables.slack > least:
            flowing[size] = _count(
                evidence, state, tables, patterns, priors[size], after, scores, flows[size], tally
            )


@inner
def _count(
    evidence: Evidence,
    state: State,
    tables: Tables,
    patterns: np.ndarray,
    prior: float,
    attached: np.ndarray,
    scores: np.ndarray,
    flow: np.ndarray,
    tally: Tally,
) -> bool:
    """Score one graph at every share and tally it. Returns whether `flow` now holds anything."""
    none, shares, base = tables.none, tables.shares, prior + tables.shifts
    floored = 0
    for e in range(none.size):
        floored += shares[0] * none[e] + attached[e] < _NEAR_FLOOR
    if floored:
        for i in range(patterns.size):
            for j in range(patterns.size):
                state.graph[i, j] = patterns[j] >> i & 1
        exact = kernel.load(evidence, state, state.graph) - evidence.constant
        none, attached, base = state.none, state.attached, prior + state.scalars[SHIFTS]
        if shares.size == 1:
            base = prior + exact - sum_log_blend(shares[0], none, 1 - shares[0], attached)
    top = -1e300
    for node in range(shares.size):
        blend = sum_log_blend(shares[node], none, 1 - shares[node], attached)
        scores[node] = base + blend + tables.log_widths[node]
        top = max(top, scores[node])
    relative = 0.0
    for node in range(shares.size):
        scores[node] = math.exp(scores[node] - top)
        relative += scores[node]
    _rank(tally, top + math.log(relative), patterns)
    if not tables.summing or top < tables.reference - _NEGLIGIBLE:
        return False

    scale = math.exp(min(top - tables.reference, 200.0))
    tally.sums[MASS] += scale * relative
    for j in range(patterns.size):
        tally.pattern_mass[j, patterns[j]] += scale * relative
    for node in range(shares.size):
        share, mass = shares[node], scale * scores[node]
        tally.share_mass[node] += mass
        for e in range(none.size if mass > 1e-18 else 0):
            flow[e] += mass * (1 - share) / (share * none[e] + (1 - share) * attached[e])
    if floored:  # The tables' terms do not apply, so the kernel's are used at once.
        for j in range(patterns.size):
            for e in range(none.size):
                tally.attachment_mass[j, e] += flow[e] * state.terms[j, e]
        flow[:] = 0.0
    return not floored


@inlined
def _rank(tally: Tally, score: float, patterns: np.ndarray) -> None:
    scores, graphs = tally.top_scores, tally.top_patterns
    place = scores.size - 1
    if score <= scores[place]:
        return
    while place > 0 and scores[place - 1] < score:
        scores[place] = scores[place - 1]
        for j in range(patterns.size):
            graphs[place, j] = graphs[place - 1, j]
        place -= 1
    scores[place] = score
    for j in range(patterns.size):
        graphs[place, j] = patterns[j]
