"""Steps from one closed graph to another, made in place, and the prior's view of them."""

from typing import NamedTuple

import numpy as np

from pathflow_bayes.nem.vectormath import copy, inlined, inner, jit

# The steps of a search.
INSERT, CUT_SOURCE, CUT_TARGET, SWAP = range(4)
# The sampler's steps, with SWAP. Each undoes itself, or is refused.
TOGGLE, GRAFT, SPLIT_ABOVE, SPLIT_BELOW, SPLIT_APART, REGROUP = 0, 1, 2, 4, 5, 6
REVERSIBLE_KINDS = 7

REFUSED = -1e300


class Rules(NamedTuple):
    """An edge prior as arrays."""

    log_odds: np.ndarray
    fixed: np.ndarray  # pairs that are required or forbidden


@jit
def prior_change(rules: Rules, old: np.ndarray, new: np.ndarray) -> float:
    """The change in log prior, or REFUSED if a fixed pair changes."""
    change, broken = 0.0, 0
    log_odds, fixed = rules
    for index in range(old.size):
        step = np.int32(new.flat[index] > 0) - np.int32(old.flat[index] > 0)
        change += step * log_odds.flat[index]
        broken += (step != 0) & fixed.flat[index]
    return REFUSED if broken else change


@inlined
def same(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether two matrices are equal."""
    differences = 0
    for index in range(one.size):
        differences |= one.flat[index] ^ other.flat[index]
    return differences == 0


@jit
def step(graph: np.ndarray, kind: int, i: int, j: int) -> None:
    """Make one of a search's steps on the pair i -> j.

    CUT_SOURCE takes i away from j and from all that reaches j. CUT_TARGET is its mirror image.
    """
    size = len(graph)
    if kind == INSERT:
        for above in range(size):
            if graph[above, i]:
                for below in range(size):
                    graph[above, below] |= graph[j, below]
    elif kind == SWAP:
        for other in range(size):
            graph[i, other], graph[j, other] = graph[j, other], graph[i, other]
        for other in range(size):
            graph[other, i], graph[other, j] = graph[other, j], graph[other, i]
    else:
        for other in range(size):
            if kind == CUT_SOURCE and other != i and graph[other, j]:
                graph[i, other] = 0
            if kind == CUT_TARGET and other != j and graph[i, other]:
                graph[other, j] = 0


@jit
def place(graph: np.ndarray, node: int, twin: int) -> None:
    """Put a node in the group of `twin`; as its own twin, it is cut off from everything."""
    for other in range(len(graph)):
        graph[node, other] = graph[twin, other] if twin != node else 0
        graph[other, node] = graph[other, twin] if twin != node else 0
    graph[node, node] = graph[node, twin] = graph[twin, node] = 1


@jit
def close(graph: np.ndarray) -> None:
    """Add every edge that a path implies."""
    for via in range(len(graph)):
        for above in range(len(graph)):
            if above != via and graph[above, via]:
                for below in range(len(graph)):
                    graph[above, below] |= graph[via, below]


@jit
def propose(
    graph: np.ndarray, kind: int, i: int, j: int, k: int, new: np.ndarray, back: np.ndarray
) -> bool:
    """Write a neighbour of `graph` into `new`, if the same step leads back from there.

    So every step is its own inverse, and its proposal ratio is 1 however often it is chosen.
    """
    if not _reversible_step(graph, kind, i, j, k, new) or same(graph, new):
        return False
    return _reversible_step(new, kind, i, j, k, back) and same(graph, back)


@inlined
def _tied(graph: np.ndarray, i: int, j: int) -> bool:
    return graph[i, j] & graph[j, i] != 0


@inner
def _reversible_step(graph: np.ndarray, kind: int, i: int, j: int, k: int, new: np.ndarray) -> bool:
    copy(graph, new)
    size = len(graph)
    if kind == SWAP:
        step(new, SWAP, i, j)
    elif kind == REGROUP:  # Signal i passes between the groups of j and k.
        if k == i or not (_tied(graph, i, j) or _tied(graph, i, k)):
            return False
        place(new, i, k if _tied(graph, i, j) else j)
    elif kind in (TOGGLE, GRAFT):
        if graph[j, i]:
            return False
        if not graph[i, j]:
            step(new, INSERT, i, j)
        elif not _is_direct(graph, i, j):
            return False
        else:
            _remove_direct(graph, i, j, kind == GRAFT, new)
    elif not _tied(graph, i, j):
        place(new, i, j)
    else:  # Signal i leaves its group, and keeps its other edges.
        for other in range(size):
            if other != i and _tied(graph, other, j):
                new[i, other] = kind == SPLIT_ABOVE
                new[other, i] = kind == SPLIT_BELOW
    return True


@inlined
def _is_direct(graph: np.ndarray, i: int, j: int) -> bool:
    between = 0
    for via in range(len(graph)):
        between |= graph[i, via] & graph[via, j] & ~graph[via, i] & ~graph[j, via]
    return between == 0


@inlined
def _remove_direct(graph: np.ndarray, i: int, j: int, implied: bool, new: np.ndarray) -> None:
    """Remove the edge between two groups; with `implied`, also all that only it implies."""
    for above in range(len(graph)):
        for below in range(len(graph) if graph[above, i] else 0):
            if graph[j, below] and (
                (graph[i, above] and graph[below, j])
                or (implied and not _is_direct(graph, above, below))
            ):
                new[above, below] = 0
    if implied:
        close(new)
