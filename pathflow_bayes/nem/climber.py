"""Iterated local search: climb, kick, climb again, and keep what is better."""

from dataclasses import replace
from typing import Any
from zlib import crc32

import numpy as np

from pathflow_bayes.nem import climbing, kernel, moves
from pathflow_bayes.nem.adoption import adoption
from pathflow_bayes.nem.climbing import beats
from pathflow_bayes.nem.graphs import direct_links
from pathflow_bayes.nem.kernel import SCORE
from pathflow_bayes.nem.moves import Rules
from pathflow_bayes.nem.problem import Problem
from pathflow_bayes.parallel import stop_if_cancelled

# How many nats a step may be estimated to lose and still be scored: after a kick, and at the end.
_NEAR, _FAR, _ALL = 2.0, 30.0, 1e8
# Pairs times effects up to which a search ends by scoring every step.
_MOST_SCORED = 6e7
_SCORED_PER_SIGNAL = 4
_MOST_SETTLINGS = 10
# Kicks that a close rival peak gets before the search turns back.
_CHASE = 2
# Bounds the kicks in a row that bring nothing, which are most of a large search's time.
_MOST_IDLE_KICKS = 600
# Multiplications in one call to compiled code, which Ctrl-C cannot interrupt.
_WORK_PER_CALL = 5e8
# The mean size of a log ratio at which climbing goes best.
_GENTLE_RATIO = 2.0


class Climber:
    """A position in the space of closed graphs, and the means to improve it."""

    def __init__(self, problem: Problem, graph: np.ndarray) -> None:
        self.problem, self.evidence, self.rules = problem, problem.evidence, problem.rules
        self.state = kernel.new_state(self.evidence, problem.first_share)
        self.guide = climbing.new_guide(self.evidence)
        self._rounds = max(1, int(_WORK_PER_CALL / (1 + problem.size * self.evidence.ratios.size)))
        kernel.load(self.evidence, self.state, graph)

    @property
    def graph(self) -> np.ndarray:
        """A copy of the present graph."""
        return self.state.graph.copy()

    @property
    def score(self) -> float:
        """The present score, up to a constant."""
        prior = moves.prior_change(self.rules, self.problem.start, self.state.graph)
        return self.state.scalars[SCORE] + prior

    def climb(self, reach: float, known: np.ndarray, held: np.ndarray | None = None) -> None:
        """Go uphill at the present share of unattached effects, leaving `held` pairs alone."""
        rules = self.rules if held is None else Rules(self.rules.log_odds, self.rules.fixed | held)
        arguments = (self.evidence, rules, self.state, self.guide, reach, self._rounds)
        while not climbing.climb(*arguments, known):
            stop_if_cancelled()

    def steepest_step(self) -> bool:
        """Score the most promising steps in full, and take the best if it gains."""
        graph, size = self.graph, self.problem.size
        climbing.refresh(self.evidence, self.state, self.guide)
        estimates = climbing.estimate_steps(graph, self.guide.flips, self.rules)
        best, top = None, self.state.scalars[SCORE]
        for index in np.argsort(-estimates, axis=None)[: _SCORED_PER_SIGNAL * size]:
            if estimates.flat[index] > -_ALL:
                trial = graph.copy()
                moves.step(trial, index // size**2, index // size % size, index % size)
                score = kernel.rescore(self.evidence, self.state, trial)
                score += moves.prior_change(self.rules, graph, trial)
                best, top = (trial, score) if beats(score, top) else (best, top)
        if best is not None:
            climbing.jump(self.evidence, self.state, self.guide, best)
        return best is not None

    def settle(self, reach: float = _FAR) -> None:
        """Climb with fresh estimates, refitting the share if it is learned, until nothing moves."""
        for _ in range(_MOST_SETTLINGS):
            before = self.score
            self.guide.forget()
            self.climb(reach, self.graph)
            if self.problem.unattached is None:
                kernel.learn_unattached(self.evidence, self.state)
            if not beats(self.score, before):
                return


class _Kicker(Climber):
    """A climber that leaves its peak, most often where other peaks have been found close by."""

    def __init__(self, problem: Problem, graph: np.ndarray, rng: np.random.Generator) -> None:
        super().__init__(problem, graph)
        self._rng = rng
        weights = likeness(problem).clip(0) ** 2 + 0.02 / problem.size
        np.fill_diagonal(weights, 1e-12)
        self._alike = weights.cumsum(axis=1) / weights.cumsum(axis=1)[:, -1:]
        self._tried: set[int] = set()
        self._reordered = np.zeros_like(graph)
        self._rivals: dict[int, np.ndarray] = {}  # The nodes at which each close peak differs.

    def round(self, everywhere: bool) -> bool:
        """Kick each node, or as many disputed ones. Say whether that brought a better graph."""
        improved = everywhere and self._reorder()
        for node in self._rng.permutation(self.problem.size):
            stop_if_cancelled()
            if not everywhere and self._rivals:
                node = self._pick(self._pick(list(self._rivals.values())))
            improved |= self._kick(node, _CHASE)
        return improved

    def _pick(self, choices: Any) -> Any:
        return choices[int(self._rng.random() * len(choices))]

    def _kick(self, node: int, chase: int) -> bool:
        """Dislodge a node and climb. A close rival peak gets `chase` kicks of its own."""
        dice = self._rng.random(4)
        return self._try(climbing.kick(self.graph, self.rules, self._alike, node, dice), chase)

    def _reorder(self) -> bool:
        """Offer each node another parent, and each link a turn, until nothing gains."""
        before = self.score
        for _ in range(_MOST_SETTLINGS):
            if np.array_equal(self.state.graph, self._reordered):
                break
            self._reordered = self.graph
            gains = [self._adopt(node) for node in range(self.problem.size)]
            gains += [self._turn(above[0], below[0]) for above, below in direct_links(self.graph)]
            if any(gains):
                self.settle(_NEAR)
        return beats(self.score, before)

    def _turn(self, above: int, below: int) -> bool:
        """Swap two linked nodes if that gains, which the estimates often fail to see."""
        stop_if_cancelled()
        trial = self.graph
        moves.step(trial, moves.SWAP, above, below)
        return self._loss(trial) < 0 and self._try(trial, 0)

    def _adopt(self, node: int) -> bool:
        stop_if_cancelled()
        trial = adoption(self.evidence, self.state, self.guide.factors, node)
        # The estimate leaves out the node's descendants, and the climb out of a deep hole is long.
        return trial is not None and self._loss(trial) < _FAR and self._try(trial, 0)

    def _loss(self, trial: np.ndarray) -> float:
        prior = moves.prior_change(self.rules, self.state.graph, trial)
        return self.state.scalars[SCORE] - kernel.rescore(self.evidence, self.state, trial) - prior

    def _try(self, trial: np.ndarray, chase: int) -> bool:
        """Climb from another graph, and come back unless that ends higher."""
        graph = self.graph
        key = crc32(trial.data, crc32(graph.data))
        if key in self._tried or moves.prior_change(self.rules, graph, trial) == moves.REFUSED:
            return False
        self._tried.add(key)
        before, flips, failed = self.score, self.guide.flips.copy(), self.guide.failed.copy()
        climbing.jump(self.evidence, self.state, self.guide, trial)
        # The best first step is often straight back, so the rest of the graph adapts first.
        self.climb(_NEAR, graph, held=trial != graph)
        self.climb(_NEAR, graph)
        differs = self.state.graph != graph
        if chase and self.score > before - _FAR and differs.any():
            disputed = np.flatnonzero(differs.any(axis=0) | differs.any(axis=1))
            self._rivals[crc32(differs.any(axis=0).data)] = disputed
            while chase and beats(before, self.score):
                self._kick(self._pick(disputed), 0)
                chase -= 1
        if beats(self.score, before):
            return True
        kernel.commit(self.evidence, self.state, graph)
        self.guide.flips[:], self.guide.failed[:], self.guide.stale[:] = flips, failed, False
        return False


def iterated_climb(
    problem: Problem,
    rng: np.random.Generator,
    start: np.ndarray | None = None,
    patience: int | None = None,
) -> np.ndarray:
    """Kick every node in turn until `patience` such rounds in a row bring nothing."""
    if patience is None:
        patience = max(min(max(problem.size * 2 // 3, 10), _MOST_IDLE_KICKS // problem.size - 2), 1)
    start = problem.start if start is None else start
    ratios = np.abs(problem.evidence.ratios)
    typical = ratios.sum() / max(np.count_nonzero(ratios), 1)
    if typical > 2 * _GENTLE_RATIO:
        # Huge ratios pin each effect to one signal, which makes the landscape rugged.
        evidence = problem.evidence
        gentle = evidence._replace(ratios=evidence.ratios * (_GENTLE_RATIO / typical))
        start = _kick_until_idle(replace(problem, evidence=gentle), rng, start, patience // 3)
    return _kick_until_idle(problem, rng, start, patience)


def likeness(problem: Problem) -> np.ndarray:
    """How alike the effects of each two signals are, from -1 to 1."""
    profiles = np.zeros((problem.size, problem.effects))
    signs = np.tanh(problem.evidence.ratios / 2)
    for hit, row in zip(problem.evidence.targets, signs, strict=True):
        profiles[hit] += row
    profiles -= profiles.mean(axis=1, keepdims=True)
    profiles /= np.linalg.norm(profiles, axis=1, keepdims=True) + 1e-12
    return profiles @ profiles.T


def _kick_until_idle(
    problem: Problem, rng: np.random.Generator, start: np.ndarray, patience: int
) -> np.ndarray:
    climber = _Kicker(problem, start, rng)
    climber.settle(_NEAR)
    last_reach = _ALL if problem.size**2 * problem.effects < _MOST_SCORED else _FAR
    idle = 0
    # On a plateau small gains never run out, so the rounds are limited too.
    for _ in range(4 * patience):
        if idle == patience:
            break
        idle = 0 if climber.round(everywhere=idle % 2 == 0) else idle + 1
        if idle in (0, patience):
            before = climber.score
            climber.settle(last_reach if idle else _NEAR)
            idle = 0 if beats(climber.score, before) else idle
    return climber.graph
