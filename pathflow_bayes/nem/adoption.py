"""Moving a signal below another parent, in one step.

A misplaced signal has lost its effects to others, so no single flip of its column gains anything,
and hill climbing leaves it there. Here each whole column that it could take over is scored.
"""

import numpy as np

from pathflow_bayes.nem import kernel, moves
from pathflow_bayes.nem.kernel import UNATTACHED, Evidence, State
from pathflow_bayes.nem.vectormath import jit, sum_log_blend

# How many nats an adoption may be estimated to lose and still be worth a climb.
_MOST_LOST = 2.0
# The same for the first half of a handover.
_MOST_LOST_AT_FIRST = 30.0


def adoption(evidence: Evidence, state: State, factors: np.ndarray, node: int) -> np.ndarray | None:
    """The graph with a node below its best other parent, or None if that looks no better.

    `factors` holds exp(ratio), effect by perturbation.
    """
    graph = state.graph.copy()
    gains = _gains(evidence, state, factors, node)
    parent, gain = int(gains.argmax()), gains.max()
    trial = _below(graph, parent, node)
    if parent != node and graph[node, parent] and gain > -_MOST_LOST_AT_FIRST:
        # The two now share one column. If it is the node's by right, the parent hands it over.
        kernel.commit(evidence, state, trial)
        gains = _gains(evidence, state, factors, parent)
        kernel.commit(evidence, state, graph)
        if gains.max() > 0:
            trial, gain = _below(trial, int(gains.argmax()), parent), gain + gains.max()
    return trial if gain > -_MOST_LOST else None


def _below(graph: np.ndarray, parent: int, node: int) -> np.ndarray:
    moved = graph.copy()
    moved[:, node] = 0
    moved[node, node] = 1
    moves.step(moved, moves.INSERT, parent, node)
    return moved


@jit
def _gains(evidence: Evidence, state: State, factors: np.ndarray, node: int) -> np.ndarray:
    """The gain in a node's column if each signal became its only parent; itself, for none."""
    share, graph, terms = state.scalars[UNATTACHED], state.graph, state.terms
    size, effects = terms.shape
    rest, scale, taken = np.empty(effects), np.empty(effects), np.empty(effects)
    own = np.ones(effects)
    for k in range(len(evidence.targets)):
        alone = True
        for signal in evidence.targets[k]:
            alone &= signal == node
        for e in range(effects if alone else 0):
            own[e] = factors[e, k]
    for e in range(effects):
        scale[e] = 1 / (share / (1 - share) * state.none[e] + state.attached[e])
        rest[e] = max(1 - terms[node, e] * scale[e], 1e-12)
    gains = np.full(size, moves.REFUSED)
    for parent in range(size):
        changes = 0
        for other in range(size):
            inherited = graph[other, parent] if parent != node else 0
            changes += other != node and inherited != graph[other, node]
        if not changes:
            continue
        if parent == node:
            for e in range(effects):
                taken[e] = state.none[e] / size * scale[e] * own[e]
        else:
            shown = graph[node, parent]
            for e in range(effects):
                taken[e] = terms[parent, e] * scale[e] * (1.0 if shown else own[e])
        gains[parent] = sum_log_blend(1.0, rest, 1.0, taken)
    return gains
