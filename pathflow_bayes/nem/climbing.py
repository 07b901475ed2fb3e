"""Hill climbing that scores only the promising steps, and kicks that get it off a local peak.

The gain from flipping each single pair is kept in a table. Sums over that table estimate every
step at once, and the kernel then scores the steps in order of their estimates.
"""

import math
from typing import NamedTuple

import numpy as np

from pathflow_bayes.nem import kernel, moves
from pathflow_bayes.nem.kernel import SCORE, UNATTACHED, Evidence, State
from pathflow_bayes.nem.moves import CUT_SOURCE, CUT_TARGET, INSERT, REFUSED, SWAP, Rules
from pathflow_bayes.nem.vectormath import copy, draw, inlined, inner, jit, split

# Estimates for a step that cannot be taken, and for one that only a complete pass scores.
_BARRED, _UNLIKELY = -1e9, -1e7
# With factors within exp(+-20), a run of 32 multiplies without overflow.
_LARGEST_RATIO, _RUN = 20.0, 32
# An effect is left out of a column's estimates if no flip could gain this much from it.
_NEGLIGIBLE = 0.1
# Steps times signals times effects in one round, which Ctrl-C cannot interrupt.
_WORK_PER_ROUND = 2e9


class Guide(NamedTuple):
    """What a climb knows about the steps from its graph."""

    factors: np.ndarray  # effect by perturbation: exp(ratio)
    least: np.ndarray  # effect: the attachment probability from which it counts
    flips: np.ndarray  # to by from: the gain in log likelihood from flipping one pair
    stale: np.ndarray  # signal: its row of `flips` is out of date
    failed: np.ndarray  # kind by from by to: the estimate at which the step last failed

    def forget(self) -> None:
        """Have every estimate made, and every step considered, afresh."""
        self.stale[:], self.failed[:] = True, _BARRED


def new_guide(evidence: Evidence) -> Guide:
    """An empty guide."""
    size = len(evidence.log_weights)
    ratios = evidence.ratios.T.astype(np.float32, order="C").clip(-_LARGEST_RATIO, _LARGEST_RATIO)
    least = _NEGLIGIBLE * np.exp(-ratios.max(axis=1, initial=3.0), dtype=float)
    flips, failed = np.zeros((size, size)), np.full((4, size, size), _BARRED)
    return Guide(np.exp(ratios), least, flips, np.ones(size, bool), failed)


@inlined
def beats(score: float, other: float) -> bool:
    """Whether a score is higher by more than rounding."""
    return score > other + 1e-7 + 1e-13 * abs(other)


@jit
def estimate_steps(graph: np.ndarray, flips: np.ndarray, rules: Rules) -> np.ndarray:
    """Each step's gain, kind by from by to, were the gains of its flips to add up."""
    size = len(graph)
    adding, cutting = np.zeros((size, size)), np.zeros((size, size))
    for i in range(size):
        for j in range(size):
            if graph[i, j] and i != j:
                cutting[i, j] = _BARRED if rules.fixed[i, j] else flips[j, i] - rules.log_odds[i, j]
            elif i != j:
                adding[i, j] = _BARRED if rules.fixed[i, j] else flips[j, i] + rules.log_odds[i, j]
    gains, onward = np.zeros((4, size, size)), np.zeros((size, size))
    for a in range(size):
        for b in range(size):
            if graph[a, b]:
                for other in range(size):
                    onward[other, a] += adding[other, b]
                    gains[CUT_SOURCE, a, other] += cutting[a, b] * graph[b, other]
                    gains[CUT_TARGET, a, other] += cutting[b, other]
    for a in range(size):
        for b in range(size):
            if not graph[a, b]:
                gains[CUT_SOURCE, a, b] = gains[CUT_TARGET, a, b] = _BARRED
                continue
            for other in range(size):
                gains[INSERT, b, other] += onward[a, other]
    for a in range(size):
        for b in range(size):
            swapping = _UNLIKELY if a < b and not graph[b, a] else _BARRED
            if graph[a, b]:
                gains[INSERT, a, b] = _BARRED
            if graph[a, b] and not graph[b, a]:
                swapping = rules.log_odds[b, a] - rules.log_odds[a, b]
                for other in range(size):
                    if graph[a, other] != graph[b, other]:
                        swapping += flips[other, a] + flips[other, b]
            gains[SWAP, a, b] = swapping
        gains[CUT_SOURCE, a, a] = gains[CUT_TARGET, a, a] = _BARRED
    return gains


@jit
def climb(
    evidence: Evidence,
    rules: Rules,
    state: State,
    guide: Guide,
    reach: float,
    rounds: int,
    known: np.ndarray,
) -> bool:
    """Take steps that gain, among those estimated to lose under `reach` nats.

    Returns whether a peak was reached within `rounds` rounds. `known` is a peak found before.
    """
    size = len(state.graph)
    trial, last = state.graph.copy(), state.graph.copy()
    failed = guide.failed.reshape(-1)
    affordable = max(_WORK_PER_ROUND / state.logs.size, size)
    most = int(min(min(reach, 4 * size) * size, affordable)) + 20
    for _ in range(rounds):
        refresh(evidence, state, guide)
        gains = estimate_steps(state.graph, guide.flips, rules).reshape(-1)
        moved = False
        for index in _promising(gains, failed, reach, most):
            if moved and gains[index] <= 0:
                break
            copy(state.graph, trial)
            moves.step(trial, index // size**2, index // size % size, index % size)
            if moved and _touches(state.graph, trial, guide.stale):
                continue
            failed[index] = gains[index]
            if moves.same(trial, last):
                continue
            copy(trial, last)
            prior = moves.prior_change(rules, state.graph, trial)
            if prior == REFUSED:
                continue
            if beats(prior + kernel.rescore(evidence, state, trial), state.scalars[SCORE]):
                jump(evidence, state, guide, trial)
                failed[index], moved = _BARRED, True
        if not moved or moves.same(state.graph, known):
            return True
    return False


@jit
def kick(
    graph: np.ndarray, rules: Rules, likeness: np.ndarray, node: int, dice: np.ndarray
) -> np.ndarray:
    """A graph in which a node, and perhaps others with like effects, have changed their place.

    `likeness` holds each node's cumulative weights for drawing another; `dice` is four uniforms.
    """
    size, trial = len(graph), graph.copy()
    other = draw(likeness[node], dice[1])
    third = draw(likeness[other], dice[2])
    if dice[0] < 0.1:
        moves.place(trial, node, node)
    elif dice[0] < 0.65:
        if dice[0] < 0.5:
            moves.place(trial, node, other)
        else:
            moves.step(trial, INSERT, other, node)
        if dice[3] < 0.4 and third != node:
            moves.place(trial, third, third)
    elif dice[0] < 0.82:
        moves.step(trial, SWAP, node, other)
    else:
        moves.place(trial, node, node)
        moves.place(trial, other, other)
        for relative in range(size if dice[0] > 0.92 else 0):
            if graph[node, relative] and (graph[relative, node] or dice[3] < 0.5):
                moves.place(trial, relative, relative)
    for i in range(size):
        for j in range(size):
            if rules.fixed[i, j] and graph[i, j]:
                moves.step(trial, INSERT, i, j)
    return trial


@jit
def jump(evidence: Evidence, state: State, guide: Guide, graph: np.ndarray) -> None:
    """Move to any graph."""
    kernel.commit(evidence, state, graph)
    for j in range(len(graph)):
        guide.stale[j] |= state.changed[j]


@inner
def _promising(gains: np.ndarray, failed: np.ndarray, reach: float, most: int) -> np.ndarray:
    """The steps worth scoring, best first. One that failed waits until its estimate changes."""
    chosen, count = np.empty(gains.size, np.int64), 0
    for index in range(gains.size):
        if gains[index] > -reach and gains[index] != failed[index]:
            chosen[count] = index
            count += 1
    # Where the data say little, nearly every step looks harmless, so the bar is raised.
    bar, rise = -reach, 0.5
    while count > most and bar < 100:
        bar, rise, before, count = bar + rise, rise * 1.2, count, 0
        for place in range(before):
            if gains[chosen[place]] > bar:
                chosen[count] = chosen[place]
                count += 1
        if count == 0:
            count = most
    # Shell's sort: numba takes seconds to compile its own.
    gap = count
    while gap > 1:
        gap = max(gap * 5 // 11, 1)
        for last in range(gap, count):
            index, place = chosen[last], last
            while place >= gap and gains[chosen[place - gap]] < gains[index]:
                chosen[place] = chosen[place - gap]
                place -= gap
            chosen[place] = index
    return chosen[:count]


@inner
def _touches(old: np.ndarray, new: np.ndarray, columns: np.ndarray) -> bool:
    touched = False
    for i in range(len(old)):
        for j in range(len(old)):
            touched |= columns[j] & (old[i, j] != new[i, j])
    return touched


@jit
def refresh(evidence: Evidence, state: State, guide: Guide) -> None:
    """Bring the stale rows of the guide's table up to date."""
    graph, targets = state.graph, evidence.targets
    reaching = np.empty(len(targets), np.int32)
    for j in range(len(graph)):
        if not guide.stale[j]:
            continue
        guide.stale[j] = False
        reaching[:] = 0
        for k in range(len(targets)):
            for slot in range(targets.shape[1]):
                if slot == 0 or targets[k, slot] != targets[k, 0]:
                    reaching[k] += graph[targets[k, slot], j]
        gains = _flip_gains(state, guide, j, reaching)
        guide.flips[j] = 0.0
        for k in range(len(targets)):
            for slot in range(targets.shape[1]):
                # In a combined knock-down a signal matters only where no other covers for it.
                signal = targets[k, slot]
                if reaching[k] == graph[signal, j] and (slot == 0 or signal != targets[k, 0]):
                    guide.flips[j, signal] += gains[k]


@inner
def _flip_gains(state: State, guide: Guide, j: int, shown: np.ndarray) -> np.ndarray:
    """The gain if each perturbation in turn began, or ceased, to show signal j's effects."""
    share, here, factors = state.scalars[UNATTACHED], state.trial[0], guide.factors
    terms, none, attached, least = state.terms[j], state.none, state.attached, guide.least
    for e in range(here.size):
        here[e] = (1 - share) * terms[e] / (share * none[e] + (1 - share) * attached[e])
    counted, count = np.empty(here.size + 1, np.uint32), 0
    for e in range(here.size):
        counted[count] = e
        count += here[e] > least[e]
    gains, products = np.zeros(shown.size), np.ones(shown.size)
    for index in range(count):
        e = counted[index]
        inside, outside = np.float32(here[e]), np.float32(max(1 - here[e], 0.0))
        for k in range(shown.size):
            products[k] *= outside + inside * (
                np.float32(1) / factors[e, k] if shown[k] else factors[e, k]
            )
        if index % _RUN == _RUN - 1 or index == count - 1:
            for k in range(shown.size):
                twos, products[k] = split(products[k])
                gains[k] += twos
    for k in range(shown.size):
        gains[k] = gains[k] * math.log(2.0) + math.log(products[k])
    return gains
