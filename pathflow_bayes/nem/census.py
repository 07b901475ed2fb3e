"""The compiled walk over every closed graph.

A graph is built one column at a time, as the bit pattern of the signals that reach that column's
signal. Graphs that share their first columns share the sum of those columns' terms. Each graph
first gets a quick ceiling on its score, and only those that may matter are scored in full.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pathflow_bayes.nem import kernel
from pathflow_bayes.nem.kernel import SHIFTS, Evidence, State
from pathflow_bayes.nem.vectormath import copy, inlined, inner, jit, log_ceiling, sum_log_blend

# Terms are held above this floor; a sum anywhere near it is redone by the kernel.
LOG_FLOOR = -460.0
_NEAR_FLOOR = 1e-170
# The ceiling works in single precision, on terms raised to this floor.
ROUGH_FLOOR = 1e-30
# The graphs that are left out hold under this share of the posterior together.
LEFT_OUT = 1e-7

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
    rough_terms: np.ndarray  # pattern by effect: the last column's weighted terms
    rough_none: np.ndarray  # effect
    reference: float  # a score near the best, to which masses are relative
    least: float  # the lowest score that counts; huge if only the best graphs are wanted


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
    rough_before = np.zeros(effects, np.float32)
    if evidence.best_only:
        copy(none, attached[0])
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
        if j + 1 == size:
            tally.sums[GRAPHS] += 1
            ceiling = priors[size] + _ceiling(tables, rough_before, pattern, evidence.best_only)
            if ceiling < min(tally.top_scores[-1], tables.least):
                continue
        if evidence.best_only:
            for e in range(effects):
                attached[j + 1, e] = max(attached[j, e], size * weights[j, e] * terms[pattern, e])
        else:
            for e in range(effects):
                attached[j + 1, e] = attached[j, e] + weights[j, e] * terms[pattern, e]
        if j + 1 == size:
            prior, flow = priors[size], flows[size]
            flowing[size] = _count(
                evidence, state, tables, patterns, prior, attached[size], scores, flow, tally
            )
            continue
        j += 1
        for e in range(effects if j + 1 == size else 0):
            rough_before[e] = max(attached[j, e], ROUGH_FLOOR)


@inlined
def _ceiling(tables: Tables, before: np.ndarray, pattern: int, best_only: bool) -> Any:
    """More than the log likelihood can be, at any of the shares, with this last column."""
    shares, none, last = tables.shares, tables.rough_none, tables.rough_terms
    low, middle, high = shares[0], shares[shares.size // 2], shares[-1]
    share, rest = np.float32(middle), np.float32(1 - middle)
    logs = slope = curvature = np.float32(0)
    if best_only:
        signals = np.float32(len(tables.weights))
        for e in range(none.size):
            logs += log_ceiling(max(none[e], before[e], signals * last[pattern, e]))
        return tables.shifts + logs
    if shares.size == 1:
        for e in range(none.size):
            logs += log_ceiling(share * none[e] + rest * (before[e] + last[pattern, e]))
        return tables.shifts + logs
    for e in range(none.size):
        attached = before[e] + last[pattern, e]
        blend = share * none[e] + rest * attached
        pull = (none[e] - attached) / blend
        logs += log_ceiling(blend)
        slope += pull
        curvature += pull * pull
    # Where 1 + x is at most `stretch`, log(1 + x) is at most x - x^2 / (2 * stretch).
    stretch = max(high / middle, (1 - low) / (1 - middle))
    bend = curvature / stretch + 1e-30
    step = min(max(slope / bend, low - middle), high - middle)
    return tables.shifts + logs + step * (slope - step * bend / 2)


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
    # The likelihood has one peak in the share, so each way out ends once it is low and falling.
    low = min(tables.least, tally.top_scores[-1] - 20)
    top = at_middle = -1e300
    scores[:] = top
    for direction in (1, -1):
        node, before = shares.size // 2 - (direction < 0), at_middle
        while 0 <= node < shares.size:
            here = base + sum_log_blend(shares[node], none, 1 - shares[node], attached)
            at_middle = here if node == shares.size // 2 else at_middle
            scores[node] = here + tables.log_widths[node]
            top = max(top, scores[node])
            if here < min(before, low):
                break
            node, before = node + direction, here
    relative = 0.0
    for node in range(shares.size):
        scores[node] = math.exp(scores[node] - top) if scores[node] > top - 50 else 0.0
        relative += scores[node]
    _rank(tally, top + math.log(relative), patterns)
    if top + math.log(relative) < tables.least:
        return False

    scale = math.exp(min(top - tables.reference, 200.0))
    tally.sums[MASS] += scale * relative
    for j in range(patterns.size):
        tally.pattern_mass[j, patterns[j]] += scale * relative
    slight = math.exp(tables.least - tables.reference) / shares.size
    for node in range(shares.size):
        share, mass = shares[node], scale * scores[node]
        tally.share_mass[node] += mass
        for e in range(none.size if mass > slight else 0):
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
