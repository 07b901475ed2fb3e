"""Proposals that cross between modes in one step, learned from the differences between draws.

A jump lists a few entries of the graph, with two values for each. A graph that holds all the
first values takes the second ones, and the reverse. So a jump undoes itself, like any other step.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pathflow_bayes.nem.vectormath import copy, inner
from pathflow_bayes.parallel import stop_if_cancelled

_PAIRS = 2000
# A part of a difference stands on its own if it loses fewer nats than this.
_MOST_LOST = 5.0
_MOST_PARTS = 8


class Jumps(NamedTuple):
    """Jump k is `entries[starts[k] : starts[k + 1]]`: rows of flat index, one value, the other."""

    starts: np.ndarray
    entries: np.ndarray


def no_jumps() -> Jumps:
    """What a chain starts with."""
    return Jumps(np.zeros(1, np.int64), np.zeros((0, 3), np.int64))


def learn_jumps(
    draws: np.ndarray, score: Callable[[np.ndarray], float], closed: bool, rng: np.random.Generator
) -> Jumps:
    """For pairs of draws, find a few columns that one can take from the other at little loss."""
    found: dict[bytes, np.ndarray] = {}
    for one, other in rng.integers(len(draws), size=(_PAIRS, 2)):
        stop_if_cancelled()
        one, other = draws[one], draws[other]
        trial, least = one.copy(), score(one) - _MOST_LOST
        for _ in range(_MOST_PARTS):
            differing = np.flatnonzero((trial != other).any(axis=0))
            if not differing.size:
                break
            _take_column(trial, other, differing[rng.integers(differing.size)], closed)
            if score(trial) > least:
                where = np.flatnonzero(trial != one)
                values = sorted((one.flat[where], trial.flat[where]), key=bytes)
                jump = np.column_stack([where, *values])
                found[jump.tobytes()] = jump
                break
    jumps = [jump for jump in found.values() if len(jump) > 1]
    entries = np.concatenate([no_jumps().entries, *jumps])
    return Jumps(np.cumsum([0, *map(len, jumps)]), entries)


def _take_column(graph: np.ndarray, source: np.ndarray, column: int, closed: bool) -> None:
    """Copy a column, and as many more as a closed graph then needs."""
    graph[:, column] = source[:, column]
    while closed:
        edges = graph.astype(np.float32)
        broken = (edges * (edges.T @ (1 - edges))) > 0  # j -> k, yet something reaches j and not k.
        if not broken.any():
            return
        columns = broken.any(axis=0) | broken.any(axis=1)
        graph[:, columns] = source[:, columns]


@inner
def propose_jump(
    jumps: Jumps, number: int, graph: np.ndarray, closed: bool, new: np.ndarray
) -> bool:
    """Write the graph after a jump into `new`, if the jump applies."""
    entries, start, stop = jumps.entries, jumps.starts[number], jumps.starts[number + 1]
    side = 1 if graph.flat[entries[start, 0]] == entries[start, 1] else 2
    for row in range(start, stop):
        if graph.flat[entries[row, 0]] != entries[row, side]:
            return False
    copy(graph, new)
    for row in range(start, stop):
        new.flat[entries[row, 0]] = entries[row, 3 - side]
    # Only a changed pair can be a missing edge, or a step of a path that lacks its edge.
    size, broken = len(graph), 0
    for row in range(start, stop if closed else start):
        i, j = entries[row, 0] // size, entries[row, 0] % size
        for k in range(size):
            if new[i, j]:
                broken |= (new[k, i] & ~new[k, j]) | (new[j, k] & ~new[i, k])
            else:
                broken |= new[i, k] & new[k, j]
    return broken == 0
