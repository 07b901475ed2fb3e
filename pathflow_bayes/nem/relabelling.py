"""The log likelihoods of one graph under many orderings of its labels."""

import numpy as np

from pathflow_bayes.nem import kernel
from pathflow_bayes.nem.kernel import SHIFTS, UNATTACHED
from pathflow_bayes.nem.problem import Problem
from pathflow_bayes.nem.vectormath import copy, jit
from pathflow_bayes.parallel import stop_if_cancelled

# If an effect's absolute log ratios sum to less, no product of its ratios leaves a double's range.
_SAFE_NATS = 500.0
# Effects in a block, whose rows then stay in the processor's cache.
_BLOCK = 256


def relabelled_scores(problem: Problem, matrix: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """Score each relabelling. Multiplying ratios, where that is safe, spares every exponential."""
    evidence, state, learn = problem.evidence, problem.state(matrix), problem.unattached is None
    multiply = not evidence.best_only and np.abs(evidence.ratios).sum(axis=0).max() < _SAFE_NATS
    if multiply:
        factors, weights = _exp_in_blocks(evidence.ratios), _exp_in_blocks(evidence.log_weights)
        state.none[:], state.scalars[SHIFTS] = 1.0, 0.0
    scores = np.empty(len(orders))
    for index, order in enumerate(orders):
        stop_if_cancelled()
        graph = matrix.take(order, axis=0).take(order, axis=1)
        if multiply:
            _sum_products(factors, weights, problem.shown(graph), state.attached)
            scores[index] = kernel.set_unattached(evidence, state, state.scalars[UNATTACHED])
        else:
            scores[index] = kernel.load(evidence, state, graph)
        if learn:
            scores[index] = kernel.learn_unattached(evidence, state)
    return scores


def _exp_in_blocks(logs: np.ndarray) -> np.ndarray:
    """Block by row by effect."""
    padded = np.pad(logs, ((0, 0), (0, -logs.shape[1] % _BLOCK)))
    return np.exp(padded.reshape(len(logs), -1, _BLOCK).transpose(1, 0, 2), order="C")


@jit
def _sum_products(
    factors: np.ndarray, weights: np.ndarray, shown: np.ndarray, attached: np.ndarray
) -> None:
    term, total = np.empty(_BLOCK), np.empty(_BLOCK)
    for block in range(len(factors)):
        total[:] = 0.0
        for j in range(shown.shape[1]):
            copy(weights[block, j], term)
            for k in range(len(shown)):
                if shown[k, j]:
                    for e in range(_BLOCK):
                        term[e] *= factors[block, k, e]
            for e in range(_BLOCK):
                total[e] += term[e]
        for e in range(min(_BLOCK, attached.size - block * _BLOCK)):
            attached[block * _BLOCK + e] = total[e]
