"""The scoring kernel behind every search and sampler. All of it can be called from numba.

A graph is a square matrix, from (rows) by to (columns). A closed graph holds 1 or True where the
row reaches the column, the diagonal included. For a time course it holds 1 plus the length of the
fastest path, and 0 where there is none.

    evidence, state = scorer(screen, unattached=0.2)   # in Python: nem.problem.scorer
    load(evidence, state, graph)      # score from scratch, and remember the graph
    rescore(evidence, state, other)   # score another graph, at the cost of the columns that differ
    commit(evidence, state, other)    # the same, and remember it
    learn_unattached(evidence, state) # refit the unattached share to the remembered graph

Each returns the log likelihood. A state belongs to one thread; `new_state` makes another.
"""

import math
from typing import NamedTuple

import numpy as np

from pathflow_bayes.nem.vectormath import copy, exp, inlined, inner, jit, sum_log_blend

# Positions in State.scalars.
UNATTACHED, SCORE, SHIFTS = range(3)

# A learned share stays this far inside (0, 1), so that no effect is ever impossible.
_MARGIN = 1e-12
# An update that cancels more of a sum than this has lost too many digits.
_CANCELLED = 1e-7
_SMALL, _LARGE = 1e-100, 1e100


class Evidence(NamedTuple):
    """A screen as arrays. Effects run along the last axis."""

    ratios: np.ndarray  # perturbation by effect: log likelihood ratios
    targets: np.ndarray  # perturbation by slot: the signals hit, the first repeated as padding
    deadlines: np.ndarray  # perturbation: the largest entry of a graph that shows its effects
    log_weights: np.ndarray  # signal by effect: the log prior of attachment, given attached
    constant: float  # the log likelihood of no effects at all
    best_only: bool  # MAP attachment: take the best signal in place of the sum


class State(NamedTuple):
    """One graph's likelihood, term by term.

    `logs` is the record. `terms`, `attached` and `none` are exp(log - shift), with a shift for
    each effect that follows its likelihood, so ratios of any size stay in range.
    """

    graph: np.ndarray
    logs: np.ndarray  # signal by effect: log weight plus log likelihood ratio
    terms: np.ndarray  # signal by effect
    attached: np.ndarray  # effect: the sum of its terms
    none: np.ndarray  # effect: the term for being unattached
    shift: np.ndarray  # effect
    scalars: np.ndarray
    changed: np.ndarray  # signal: whether the last graph offered differed in this column
    trial_logs: np.ndarray
    trial: np.ndarray  # two rows of scratch, by effect


def new_state(evidence: Evidence, unattached: float, stack: tuple[int, ...] = ()) -> State:
    """Room for one graph, or for a stack of them. Call `load` before anything else."""
    signals, effects = evidence.log_weights.shape

    def room(*shape: int, dtype: type = float) -> np.ndarray:
        return np.zeros((*stack, *shape), dtype)

    return State(
        graph=room(signals, signals, dtype=np.uint8),
        logs=room(signals, effects),
        terms=room(signals, effects),
        attached=room(effects),
        none=room(effects),
        shift=room(effects),
        scalars=room(3) + np.array([unattached, 0.0, 0.0]),
        changed=room(signals, dtype=bool),
        trial_logs=room(signals, effects),
        trial=room(2, effects),
    )


@inlined
def shows(evidence: Evidence, graph: np.ndarray, perturbation: int, signal: int) -> bool:
    """Whether a perturbation shows the effects that hang on a signal."""
    shown = False
    for slot in range(evidence.targets.shape[1]):
        arrival = graph[evidence.targets[perturbation, slot], signal]
        shown |= (arrival > 0) & (arrival <= evidence.deadlines[perturbation])
    return shown


@jit
def load(evidence: Evidence, state: State, graph: np.ndarray) -> float:
    """Score a graph from scratch and remember it."""
    copy(graph, state.graph)
    logs, shift = state.logs, state.shift
    shift[:] = 0.0 if state.scalars[UNATTACHED] > 0 else -1e300
    for j in range(len(graph)):
        _fill_column(evidence, state, j)
        for e in range(shift.size):
            shift[e] = max(shift[e], logs[j, e])
    for e in range(shift.size):
        state.none[e] = exp(-shift[e])
    state.changed[:] = True
    return _settle(evidence, state)


@jit
def commit(evidence: Evidence, state: State, graph: np.ndarray) -> float:
    """Move to another graph, recomputing the columns that differ."""
    _mark_changes(state, graph)
    copy(graph, state.graph)
    for j in range(len(graph)):
        if state.changed[j]:
            _fill_column(evidence, state, j)
    return _settle(evidence, state)


@jit
def rescore(evidence: Evidence, state: State, graph: np.ndarray) -> float:
    """The log likelihood of another graph. The remembered one stays."""
    _mark_changes(state, graph)
    ratios, logs, terms, shift = evidence.ratios, state.trial_logs, state.terms, state.shift
    attached, none = state.trial[0], state.trial[1]
    copy(state.attached, attached)
    for j in range(len(graph)):
        if not state.changed[j]:
            continue
        copy(state.logs[j], logs[j])
        for k in range(len(ratios)):
            sign = 1.0 * shows(evidence, graph, k, j) - 1.0 * shows(evidence, state.graph, k, j)
            if sign:
                for e in range(shift.size):
                    logs[j, e] += sign * ratios[k, e]
        for e in range(shift.size):
            attached[e] += exp(logs[j, e] - shift[e]) - terms[j, e]
    if evidence.best_only:
        return _best_only(evidence, state, logs)

    share = state.scalars[UNATTACHED]
    score = evidence.constant + state.scalars[SHIFTS]
    unsafe = 0
    for e in range(shift.size):
        none[e] = state.none[e]
        unsafe += _is_unsafe(share, none[e], attached[e], state.attached[e])
    for e in range(shift.size if unsafe else 0):
        if _is_unsafe(share, none[e], attached[e], state.attached[e]):
            top, attached[e], none[e] = _in_log_space(state, logs, e)
            score += top - shift[e]
    return score + sum_log_blend(share, none, 1 - share, attached)


@jit
def set_unattached(evidence: Evidence, state: State, share: float) -> float:
    """Change the share of unattached effects, from one value inside (0, 1) to another."""
    state.scalars[UNATTACHED] = share
    blend = sum_log_blend(share, state.none, 1 - share, state.attached)
    state.scalars[SCORE] = evidence.constant + state.scalars[SHIFTS] + blend
    return state.scalars[SCORE]


@jit
def learn_unattached(evidence: Evidence, state: State) -> float:
    """Fit the unattached share by Newton's method; the log likelihood is concave in it."""
    low, high, share = _MARGIN, 1 - _MARGIN, state.scalars[UNATTACHED]
    none, attached = state.none, state.attached
    for _ in range(100):
        slope, curvature = 0.0, 1e-300
        for e in range(none.size):
            pull = (none[e] - attached[e]) / (share * none[e] + (1 - share) * attached[e])
            slope += pull
            curvature += pull * pull
        if abs(slope) < 1e-9 or high - low < _MARGIN:
            break
        low, high = (share, high) if slope > 0 else (low, share)
        share += slope / curvature
        if not low < share < high:
            share = (low + high) / 2
    return set_unattached(evidence, state, share)


@jit
def score_each(evidence: Evidence, state: State, graphs: np.ndarray, learn: bool) -> np.ndarray:
    """The log likelihood of each graph in a stack."""
    scores = np.empty(len(graphs))
    for index in range(len(graphs)):
        scores[index] = load(evidence, state, graphs[index])
        if learn:
            scores[index] = learn_unattached(evidence, state)
    return scores


@inlined
def _is_unsafe(share: float, none: float, attached: float, before: float) -> bool:
    total = share * none + (1 - share) * attached
    return (total < _CANCELLED * before) | (total < _SMALL) | (total > _LARGE)


@inner
def _mark_changes(state: State, graph: np.ndarray) -> None:
    changed, old = state.changed, state.graph
    changed[:] = False
    for s in range(len(graph)):
        for j in range(len(graph)):
            changed[j] |= graph[s, j] != old[s, j]


@inner
def _fill_column(evidence: Evidence, state: State, j: int) -> None:
    column, ratios = state.logs[j], evidence.ratios
    copy(evidence.log_weights[j], column)
    for k in range(len(ratios)):
        if shows(evidence, state.graph, k, j):
            for e in range(column.size):
                column[e] += ratios[k, e]


@inner
def _settle(evidence: Evidence, state: State) -> float:
    """Bring the terms of changed columns, the sums and the score into line with `logs`."""
    logs, terms, shift, attached = state.logs, state.terms, state.shift, state.attached
    attached[:] = 0.0
    for j in range(len(logs)):
        if state.changed[j]:
            for e in range(shift.size):
                terms[j, e] = exp(logs[j, e] - shift[e])
        for e in range(shift.size):
            attached[e] += terms[j, e]
    share, none = state.scalars[UNATTACHED], state.none
    unsafe = 0
    for e in range(shift.size):
        unsafe += _is_unsafe(share, none[e], attached[e], 0.0)
    for e in range(shift.size if unsafe else 0):
        if _is_unsafe(share, none[e], attached[e], 0.0):
            shift[e], attached[e], none[e] = _in_log_space(state, logs, e)
            for j in range(len(logs)):
                terms[j, e] = exp(logs[j, e] - shift[e])
    shifts = 0.0
    for e in range(shift.size):
        shifts += shift[e]
    state.scalars[SHIFTS] = shifts
    if not evidence.best_only:
        return set_unattached(evidence, state, share)
    state.scalars[SCORE] = _best_only(evidence, state, logs)
    return state.scalars[SCORE]


@inlined
def _in_log_space(state: State, changed_logs: np.ndarray, e: int) -> tuple[float, float, float]:
    """One effect's shift, attached term and unattached term, worked out afresh."""
    top = 0.0 if state.scalars[UNATTACHED] > 0 else -1e300
    for j in range(len(changed_logs)):
        top = max(top, changed_logs[j, e] if state.changed[j] else state.logs[j, e])
    attached = 0.0
    for j in range(len(changed_logs)):
        below = (changed_logs[j, e] if state.changed[j] else state.logs[j, e]) - top
        if below > -70:
            attached += exp(below)
    return top, attached, exp(-top)


@inner
def _best_only(evidence: Evidence, state: State, changed_logs: np.ndarray) -> float:
    # Uniform weights drop out: the best attachment, or none, counts by its likelihood alone.
    best, uniform = state.trial[1], -math.log(len(changed_logs))
    best[:] = uniform if state.scalars[UNATTACHED] > 0 else -1e300
    for j in range(len(changed_logs)):
        column = changed_logs[j] if state.changed[j] else state.logs[j]
        for e in range(best.size):
            best[e] = max(best[e], column[e])
    score = evidence.constant
    for e in range(best.size):
        score += best[e] - uniform
    return score
