"""The compiled sweeps of a parallel-tempered chain over closed graphs, or over lags.

Every proposal is symmetric, so a chain may choose among them with any fixed probabilities.
"""

import math
from typing import NamedTuple

import numpy as np

from pathflow_bayes.nem import kernel, moves
from pathflow_bayes.nem.jumps import Jumps, propose_jump
from pathflow_bayes.nem.kernel import SCORE, UNATTACHED, Evidence, State
from pathflow_bayes.nem.moves import REFUSED, SWAP, Rules
from pathflow_bayes.nem.vectormath import copy, draw, inlined, inner, jit

# The steps on a matrix of lags, with SWAP. There are as many kinds as on closed graphs.
_ANY_LAG, _NEXT_LAG, _TURN, _OTHER_SOURCE, _OTHER_TARGET, _DELAY = 0, 1, 2, 4, 5, 6


class Ladder(NamedTuple):
    """Replicas of one chain, each at the temperature of its rung. Rung 0 is the posterior."""

    states: State  # stacked by replica
    graphs: np.ndarray  # replica by from by to: closed graphs, or lags with 0 for no edge
    replicas: np.ndarray  # rung: the replica that is on it
    powers: np.ndarray  # rung: the power of the likelihood
    steps: np.ndarray  # rung: proposals in one sweep
    menus: np.ndarray  # rung by (kind, from, to): cumulative probabilities of the proposals
    scored: np.ndarray  # like `menus`: how often each was scored
    accepted: np.ndarray  # like `menus`: its summed acceptance probability
    exchanges: np.ndarray  # rung: summed probability of trading places with the next
    jumps: Jumps
    longest_lag: int  # 0 for closed graphs
    learn: bool  # whether the unattached share is sampled


@inlined
def replica(states: State, r: int) -> State:
    """One state of a stack."""
    return State(
        states.graph[r],
        states.logs[r],
        states.terms[r],
        states.attached[r],
        states.none[r],
        states.shift[r],
        states.scalars[r],
        states.changed[r],
        states.trial_logs[r],
        states.trial[r],
    )


@jit
def arrival_times(lags: np.ndarray, longest: int, arrivals: np.ndarray) -> None:
    """Write the kernel's form of a lag matrix: 1 plus the fastest path, 0 if over `longest`."""
    size = len(lags)
    for i in range(size):
        for j in range(size):
            arrivals[i, j] = 1 if i == j else lags[i, j] + 1 if lags[i, j] else 0
    for via in range(size):
        for i in range(size):
            for j in range(size if arrivals[i, via] else 0):
                through = np.int64(arrivals[i, via]) + np.int64(arrivals[via, j]) - 1
                if arrivals[via, j] and through <= longest + 1:
                    arrivals[i, j] = min(arrivals[i, j], through) if arrivals[i, j] else through


@jit
def sweep(
    evidence: Evidence, rules: Rules, ladder: Ladder, number: int, rng: np.random.Generator
) -> None:
    """Move every replica, then let neighbours trade rungs: even pairs and odd pairs in turn."""
    for rung in range(ladder.powers.size):
        _move(evidence, rules, ladder, rung, rng)
    scores, replicas, powers = ladder.states.scalars[:, SCORE], ladder.replicas, ladder.powers
    for rung in range(powers.size - 1):
        cold, hot = replicas[rung], replicas[rung + 1]
        chance = _chance((powers[rung] - powers[rung + 1]) * (scores[hot] - scores[cold]))
        ladder.exchanges[rung] += chance
        if (rung + number) % 2 and rng.random() < chance:
            replicas[rung], replicas[rung + 1] = hot, cold


@inlined
def _chance(log_ratio: float) -> float:
    return math.exp(min(log_ratio, 0.0))


@inner
def _move(
    evidence: Evidence, rules: Rules, ladder: Ladder, rung: int, rng: np.random.Generator
) -> None:
    state = replica(ladder.states, ladder.replicas[rung])
    graph, power = ladder.graphs[ladder.replicas[rung]], ladder.powers[rung]
    size, longest = len(graph), ladder.longest_lag
    new, scratch = graph.copy(), graph.copy()
    arrivals = scratch if longest else new
    jumps, index = ladder.jumps.starts.size - 1, 0
    for turn in range(ladder.steps[rung] * (2 if jumps else 1)):
        jumping = jumps > 0 and turn % 2 == 1
        if jumping:
            possible = propose_jump(
                ladder.jumps, int(rng.random() * jumps), graph, not longest, new
            )
        else:
            index = draw(ladder.menus[rung], rng.random())
            kind, i, j = index // size**2, index // size % size, index % size
            k = int(rng.random() * size)
            if longest:
                possible = _propose_lags(graph, kind, i, j, k, longest, rng.random(), new)
            else:
                possible = moves.propose(graph, kind, i, j, k, new, scratch)
        prior = moves.prior_change(rules, graph, new) if possible else REFUSED
        if prior == REFUSED:
            continue
        if longest:
            arrival_times(new, longest, arrivals)
        unseen = moves.same(arrivals, state.graph)
        gain = 0.0 if unseen else kernel.rescore(evidence, state, arrivals) - state.scalars[SCORE]
        chance = _chance(prior + power * gain)
        if not jumping:
            ladder.scored[rung, index] += 1
            ladder.accepted[rung, index] += chance
        if rng.random() < chance:
            copy(new, graph)
            if not unseen:
                kernel.commit(evidence, state, arrivals)
    for _ in range(2 if ladder.learn else 0):
        share, before = state.scalars[UNATTACHED], state.scalars[SCORE]
        width = (4 / math.sqrt(1 + power * state.none.size)) ** (1.4 * rng.random())
        other = share + width * (rng.random() - 0.5)
        if 0 < other < 1:
            gain = kernel.set_unattached(evidence, state, other) - before
            if rng.random() >= _chance(power * gain):
                kernel.set_unattached(evidence, state, share)


@inner
def _propose_lags(
    lags: np.ndarray, kind: int, i: int, j: int, k: int, longest: int, die: float, new: np.ndarray
) -> bool:
    copy(lags, new)
    step = 1 if die < 0.5 else -1
    if kind == SWAP:
        moves.step(new, SWAP, i, j)
    elif kind == _ANY_LAG:
        new[i, j] = int(die * (longest + 1))
    elif kind == _NEXT_LAG:
        new[i, j] = (np.int64(lags[i, j]) + step) % (longest + 1)
    elif kind == _TURN:
        new[i, j], new[j, i] = lags[j, i], lags[i, j]
    elif kind == _OTHER_SOURCE and k != j:
        new[i, j], new[k, j] = lags[k, j], lags[i, j]
    elif kind == _OTHER_TARGET and k != i:
        new[i, j], new[i, k] = lags[i, k], lags[i, j]
    elif kind == _DELAY:  # Signal i responds a step later or sooner; all below it keep their times.
        for other in range(len(lags)):
            into, out = np.int64(lags[other, i]), np.int64(lags[i, other])
            if (into and not 0 < into + step <= longest) or (out and not 0 < out - step <= longest):
                return False
            new[other, i], new[i, other] = into + step * (into > 0), out - step * (out > 0)
    return not moves.same(lags, new)
