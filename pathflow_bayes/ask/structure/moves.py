"""The compiled sweeps of a parallel-tempered chain over acyclic graphs.

A graph is a bit mask of parents for each node. The measured nodes come first.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from pathflow_bayes.nem import kernel
from pathflow_bayes.nem.kernel import SCORE, UNATTACHED, Evidence, State
from pathflow_bayes.nem.tempering import replica
from pathflow_bayes.nem.vectormath import copy, inlined, inner, jit

_REFUSED = -1e11
_TOGGLE, _TURN, _OTHER_SOURCE, _OTHER_TARGET, _RELABEL, _REDRAW = range(6)
_KINDS = np.repeat(np.arange(6), (5, 3, 2, 2, 1, 3))
_MOST_REDRAWN = 4
_STEPS_PER_NODE = 4
# A node's row of `Ladder.partners` has this many entries.
PARTNERS = 256

# Counting references to its arrays would cost a function that allocates nothing half its time.
_uncounted: Any = register_jitable(_nrt=False, fastmath=True, error_model="numpy")


class Target(NamedTuple):
    """The prior and the cells' evidence, as arrays."""

    scores: np.ndarray  # measured node by set of measured parents
    ranks: np.ndarray  # n-th parent by node: what it adds to the position of a set
    log_odds: np.ndarray  # from by to
    required: np.ndarray  # node: a mask
    forbidden: np.ndarray  # node: a mask
    menu_masks: np.ndarray  # measured node by entry: the sets that are proposed whole; -1 pads
    menu_logs: np.ndarray  # measured node by entry: the set's score and its log prior
    signals: np.ndarray  # the screen's signals, as nodes; empty with no screen


class Ladder(NamedTuple):
    """Replicas of one chain, each at the temperature of its rung. Rung 0 is the posterior."""

    graphs: np.ndarray  # replica by node
    kinetic: np.ndarray  # replica: the cells' log evidence
    states: State  # the screen's, stacked by replica
    replicas: np.ndarray  # rung: the replica that is on it
    powers: np.ndarray  # rung: the power of the likelihood
    exchanges: np.ndarray  # rung: summed probability of trading places with the next
    partners: np.ndarray  # node by entry: the other nodes, each as often as it is proposed
    learn: bool  # whether the unattached share is sampled


@jit
def run(
    target: Target,
    evidence: Evidence,
    ladder: Ladder,
    rng: np.random.Generator,
    graphs: np.ndarray,
    scalars: np.ndarray,
) -> None:
    """A sweep for each row of `graphs`. `scalars` gets the log likelihood and unattached share."""
    replicas, powers, screen = ladder.replicas, ladder.powers, ladder.states.scalars
    for number in range(len(graphs)):
        for rung in range(powers.size):
            _sweep(target, evidence, ladder, rung, rng)
        for rung in range(powers.size - 1):
            cold, hot = replicas[rung], replicas[rung + 1]
            gain = ladder.kinetic[hot] - ladder.kinetic[cold]
            gain += screen[hot, SCORE] - screen[cold, SCORE]
            chance = math.exp(min((powers[rung] - powers[rung + 1]) * gain, 0.0))
            ladder.exchanges[rung] += chance
            if (rung + number) % 2 and rng.random() < chance:
                replicas[rung], replicas[rung + 1] = hot, cold
        copy(ladder.graphs[replicas[0]], graphs[number])
        scalars[number, 0] = ladder.kinetic[replicas[0]] + screen[replicas[0], SCORE]
        scalars[number, 1] = screen[replicas[0], UNATTACHED]


@inner
def _sweep(
    target: Target, evidence: Evidence, ladder: Ladder, rung: int, rng: np.random.Generator
) -> None:
    own, power = ladder.replicas[rung], ladder.powers[rung]
    graph, state = ladder.graphs[own], replica(ladder.states, own)
    size, signals, partners = graph.size, target.signals, ladder.partners
    order, dice = np.empty(_MOST_REDRAWN, np.int64), np.empty(_MOST_REDRAWN + 1)
    new, above, closed = graph.copy(), graph.copy(), state.graph.copy()
    weights = np.empty(target.menu_masks.shape[1])
    kinetic, prior = _assess(target, graph, above)
    for _ in range(_STEPS_PER_NODE * size * (4 if rung == 0 else 1)):
        bits = int(rng.random() * 2.0**52)
        kind, i = _KINDS[bits & 15], (bits >> 20) % size
        j = partners[i, bits >> 4 & PARTNERS - 1]
        k = partners[j if kind == _OTHER_SOURCE else i, bits >> 12 & PARTNERS - 1]
        copy(graph, new)
        hastings = 0.0
        if kind == _REDRAW:
            for place in range(dice.size):
                dice[place] = rng.random()
            count = _walk(partners, i, len(target.scores), dice, order)
            hastings = _redraw(target, graph, new, order[:count], weights, power, dice)
        else:
            _step(new, kind, i, j, k)
        differs = False
        for node in range(size):
            differs |= new[node] != graph[node]
        if not differs or hastings <= _REFUSED:
            continue
        new_kinetic, new_prior = _assess(target, new, above)
        if new_kinetic <= _REFUSED:
            continue
        moved = False
        for a in range(signals.size):
            for b in range(signals.size):
                closed[a, b] = (a == b) | (above[signals[b]] >> signals[a] & 1)
                moved |= closed[a, b] != state.graph[a, b]
        gain = new_kinetic - kinetic
        if moved:
            gain += kernel.rescore(evidence, state, closed) - state.scalars[SCORE]
        if math.log(rng.random() + 1e-300) < power * gain + new_prior - prior + hastings:
            copy(new, graph)
            kinetic, prior = new_kinetic, new_prior
            if moved:
                kernel.commit(evidence, state, closed)
    ladder.kinetic[own] = kinetic
    if ladder.learn:
        share, before = state.scalars[UNATTACHED], state.scalars[SCORE]
        other = share + rng.normal() / math.sqrt(1 + power * state.none.size)
        if 0 < other < 1:
            gain = kernel.set_unattached(evidence, state, other) - before
            if math.log(rng.random() + 1e-300) > power * gain:
                kernel.set_unattached(evidence, state, share)


@inlined
def _exchange(graph: np.ndarray, a: int, b: int, c: int, d: int) -> None:
    """Exchange the presence of a -> b with that of c -> d."""
    if (graph[b] >> a ^ graph[d] >> c) & 1:
        graph[b] ^= 1 << a
        graph[d] ^= 1 << c


@inlined
def _step(graph: np.ndarray, kind: int, i: int, j: int, k: int) -> None:
    """A small change that is its own inverse."""
    if kind == _TOGGLE:
        graph[j] ^= 1 << i
    elif kind == _TURN:
        _exchange(graph, i, j, j, i)
    elif kind == _OTHER_SOURCE:
        _exchange(graph, i, j, k, j)
    elif kind == _OTHER_TARGET:
        _exchange(graph, i, j, i, k)
    else:
        graph[i], graph[j] = graph[j], graph[i]
        for node in range(graph.size):
            _exchange(graph, i, node, j, node)


@inlined
def _close(graph: np.ndarray, first: int, last: int) -> None:
    """Add the paths that pass through the nodes from `first` to before `last`."""
    for via in range(first, last):
        through = graph[via]
        for node in range(graph.size):
            graph[node] |= through & -(graph[node] >> via & 1)


@_uncounted
def _assess(target: Target, graph: np.ndarray, above: np.ndarray) -> tuple[float, float]:
    """The cells' log evidence and the log prior. `above` gets each node's ancestors.

    A measured child answers to the measured nodes that reach it through unmeasured ones alone.
    """
    measured, most = len(target.scores), len(target.ranks)
    kinetic = prior = 0.0
    copy(graph, above)
    _close(above, measured, graph.size)
    for node in range(graph.size):
        parents = graph[node]
        if parents & target.forbidden[node] or target.required[node] & ~parents:
            return _REFUSED, 0.0
        count = 0
        while parents:
            prior += target.log_odds[_lowest(parents), node]
            parents, count = parents & (parents - 1), count + 1
        if count > most:
            return _REFUSED, 0.0
        if node < measured:
            parents, count, place = above[node] & ((1 << measured) - 1), 0, 0
            while parents:
                if count == most:
                    return _REFUSED, 0.0
                place += target.ranks[count, _lowest(parents)]
                parents, count = parents & (parents - 1), count + 1
            kinetic += target.scores[node, place]
    _close(above, 0, measured)
    for node in range(graph.size):
        if above[node] >> node & 1:
            return _REFUSED, 0.0
    return kinetic, prior


@inlined
def _lowest(mask: int) -> int:
    """The position of the lowest bit, read from its exponent as a float."""
    return int(np.float64(mask & -mask).view(np.int64) >> 52) - 1023


@_uncounted
def _walk(
    partners: np.ndarray, node: int, measured: int, dice: np.ndarray, order: np.ndarray
) -> int:
    """Put a short path of measured partners in `order`, as often backwards as forwards."""
    bits, count, seen = int(dice[-1] * 2.0**52), 0, 0
    for _ in range(1 + bits % _MOST_REDRAWN):
        if node < measured and not seen >> node & 1:
            order[count], count, seen = node, count + 1, seen | 1 << node
        bits >>= 8
        node = partners[node, bits & PARTNERS - 1]
    for place in range(count // 2 if bits >> 8 & 1 else 0):
        order[place], order[count - 1 - place] = order[count - 1 - place], order[place]
    return count


@_uncounted
def _redraw(
    target: Target,
    graph: np.ndarray,
    new: np.ndarray,
    order: np.ndarray,
    weights: np.ndarray,
    power: float,
    dice: np.ndarray,
) -> float:
    """Draw afresh the measured parents of a few nodes in turn; returns the log Hastings ratio.

    The way back takes the nodes in reverse order. With two nodes this turns an edge round and
    refits both ends in one step, after Grzegorczyk and Husmeier (2008).
    """
    measured, count, ratio = len(target.scores), order.size, 0.0
    for back in (True, False):
        for node in order:
            new[node] = graph[node] >> measured << measured
        for place in range(count):
            node = order[count - 1 - place] if back else order[place]
            below, before = 1 << node, 0
            while below != before:
                before = below
                for other in range(new.size):
                    below |= (new[other] & before != 0) << other
            masks, logs = target.menu_masks[node], target.menu_logs[node]
            top, total, picked, length = _REFUSED, 0.0, -1, 0
            while length < masks.size and masks[length] >= 0:
                log = power * logs[length, 0] + logs[length, 1]
                weights[length] = 2 * _REFUSED if masks[length] & below else log
                top, length = max(top, weights[length]), length + 1
            for entry in range(length):
                weights[entry] = (
                    math.exp(weights[entry] - top) if weights[entry] > top - 25 else 0.0
                )
                total += weights[entry]
            left = dice[place] * total
            for entry in range(length):
                left -= weights[entry]
                if masks[entry] == graph[node] ^ new[node] if back else left < 0:
                    picked = entry
                    break
            if picked < 0 or weights[picked] == 0:
                return _REFUSED
            new[node] |= masks[picked]
            ratio += math.log(weights[picked] / total) * (1 if back else -1)
    return ratio
