"""Chains over graphs, and the rounds in which they choose the parent sets to fit."""

import copy
import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import partial

import numpy as np

from pathflow_bayes.ask.structure import moves
from pathflow_bayes.ask.structure.moves import Ladder, Target
from pathflow_bayes.ask.structure.scores import IMPOSSIBLE, Family, Scores
from pathflow_bayes.describe.beliefs import EdgeMatrices
from pathflow_bayes.nem import kernel
from pathflow_bayes.nem.kernel import State
from pathflow_bayes.nem.problem import Problem
from pathflow_bayes.parallel import Workers, map_tasks, stop_if_cancelled

_MOST_RUNGS = 12
# At the hottest rung, the best parents of a node are worth about this many nats.
_HOT_NATS = 12.0
_SWEEPS_PER_CALL = 50
_SCOUTING_SWEEPS = 50
_MOST_ROUNDS = 40
# A set is fitted once the chains give it this probability.
_WORTH_FITTING = 0.05
_WORTH_SHARPENING = 0.1
_MENU_LENGTH = 400
# A set is not proposed whole if leaving a parent out gains this many nats.
_DOMINATED = 3.5
_TOLERANCE = 0.04


@dataclass(frozen=True)
class Space:
    """The prior over graphs, and the screen, whose `signals` are these nodes (none without one)."""

    edges: EdgeMatrices
    screen: Problem
    signals: np.ndarray
    max_parents: int

    def target(self, table: np.ndarray, masks: np.ndarray) -> Target:
        """The arrays for the sweeps, given a score for each measured node and each of `masks`."""
        measured, bits = len(table), 1 << np.arange(len(self.edges.names))
        required, forbidden = bits @ self.edges.required, bits @ self.edges.forbidden
        ranks = [
            [math.comb(node, n + 1) + math.comb(measured, n) for node in range(measured)]
            for n in range(self.max_parents)
        ]
        inside = (masks[:, None] & bits[:measured]) > 0
        priors = (inside @ self.edges.log_odds[:measured, :measured]).T
        needed = required[:measured, None] & (1 << measured) - 1
        allowed = (masks & forbidden[:measured, None] == 0) & (masks & needed == needed)
        totals = np.where(allowed, table + priors, IMPOSSIBLE)

        best_smaller, order = np.full_like(totals, IMPOSSIBLE), np.argsort(masks)
        for bit, holds in zip(bits, inside.T, strict=False):
            smaller = order[np.searchsorted(masks, masks[holds] ^ bit, sorter=order)]
            best_smaller[:, holds] = np.maximum(best_smaller[:, holds], totals[:, smaller])
        merit = np.where(totals > IMPOSSIBLE / 2, totals - best_smaller, -np.inf)
        kept = np.argsort(-merit, axis=1, kind="stable")[:, :_MENU_LENGTH]
        pick = partial(np.take_along_axis, indices=kept, axis=1)
        return Target(
            table,
            np.array(ranks),
            np.ascontiguousarray(self.edges.log_odds),
            required,
            forbidden,
            np.where(pick(merit) > -_DOMINATED, masks[kept], -1),
            np.stack([pick(table), pick(priors)], axis=2),
            self.signals,
        )

    def powers(self, target: Target) -> np.ndarray:
        """A first ladder, from the nats that hang on a node."""
        nats = np.maximum(self.screen.evidence.ratios - 1, 0).sum() / self.screen.size / 2
        heat = max((nats + target.scores.max()) / _HOT_NATS, 1.0)
        return np.geomspace(1, 1 / heat, min(1 + math.ceil(1.7 * math.log(heat)), _MOST_RUNGS))


class Chain:
    """One tempered chain, with the `graphs` and `scalars` of its cold rung's last run."""

    def __init__(self, space: Space, target: Target, seed: np.random.SeedSequence) -> None:
        self.evidence, self.rng = space.screen.evidence, np.random.default_rng(seed)
        powers = space.powers(target)
        rungs = len(powers)
        states = kernel.new_state(self.evidence, space.screen.first_share, (rungs,))
        for rung in range(rungs):
            state = State._make(array[rung] for array in states)
            kernel.load(self.evidence, state, _closure(space, target.required))
        self.ladder = Ladder(
            np.array([target.required] * rungs),
            np.zeros(rungs),
            states,
            np.arange(rungs),
            powers.copy(),
            np.zeros(rungs),
            _partners(np.zeros_like(target.log_odds)),
            space.screen.unattached is None,
        )
        # From a random graph, the whole ladder is cooled.
        seen = []
        for ceiling in (1e-7, *np.geomspace(powers[-1], 1, 10)):
            self.ladder.powers[:] = np.minimum(powers, ceiling)
            self.run(target, 4)
            seen.append(self.graphs)
            self.ladder.partners[:] = _partners(adjacency(np.vstack(seen[-5:])).mean(axis=0))

    def run(self, target: Target, sweeps: int) -> None:
        """Make some sweeps."""
        self.graphs = np.empty((sweeps, len(target.required)), np.int64)
        self.scalars = np.empty((sweeps, 2))
        for start in range(0, sweeps, _SWEEPS_PER_CALL):
            stop_if_cancelled()
            part = slice(start, start + _SWEEPS_PER_CALL)
            moves.run(
                target, self.evidence, self.ladder, self.rng, self.graphs[part], self.scalars[part]
            )

    def warm_up(self, target: Target, sweeps: int) -> None:
        """Propose most the pairs that were joined, and space the rungs to trade equally often."""
        powers, exchanges = self.ladder.powers, self.ladder.exchanges
        exchanges[:] = 0
        self.run(target, sweeps)
        self.ladder.partners[:] = _partners(adjacency(self.graphs).mean(axis=0))
        barrier = np.append(0, np.cumsum(1.05 - exchanges[:-1] / sweeps))
        even = np.linspace(0, barrier[-1], len(powers))
        powers[:] = np.exp(np.interp(even, barrier, np.log(powers)))


def _partners(present: np.ndarray) -> np.ndarray:
    """For each node a list of others, in which those it is often joined to recur most."""
    size = len(present)
    weights = np.sqrt(present + present.T)
    weights = 0.7 * weights / (weights.sum(axis=1, keepdims=True) + 1e-9) + 0.3 / (size - 1)
    np.fill_diagonal(weights, 0)
    marks = (np.arange(moves.PARTNERS) + 0.5) / moves.PARTNERS
    return np.array([np.searchsorted(row.cumsum() / row.sum(), marks) for row in weights])


def adjacency(graphs: np.ndarray) -> np.ndarray:
    """Masks of parents as boolean matrices, from by to."""
    size = graphs.shape[-1]
    bits = np.unpackbits(graphs.astype("<i8")[..., None].view(np.uint8), -1, size, "little")
    return bits.swapaxes(-1, -2).view(bool)


def through(graphs: np.ndarray, first: int = 0) -> np.ndarray:
    """Masks of parents, with the paths added that pass through the nodes from `first` on."""
    graphs = graphs.copy()
    for via in range(first, graphs.shape[-1]):
        graphs |= graphs[..., via, None] * (graphs >> via & 1)
    return graphs


def among_measured(graphs: np.ndarray, measured: int) -> np.ndarray:
    """The measured nodes' parents as the cells see them: past any unmeasured node."""
    return through(graphs, measured)[..., :measured] & (1 << measured) - 1


def family_shares(graphs: np.ndarray, measured: int) -> dict[Family, float]:
    """The share of some graphs in which each measured node has each set of measured parents."""
    seen = among_measured(graphs, measured).reshape(-1, measured)
    return {
        (child, mask): count / len(seen)
        for child in range(measured)
        for mask, count in Counter(seen[:, child].tolist()).items()
    }


def _closure(space: Space, graph: np.ndarray) -> np.ndarray:
    closed = np.eye(space.screen.size, dtype=np.uint8)
    if len(space.signals):
        closed |= adjacency(through(graph))[np.ix_(space.signals, space.signals)]
    return closed


def _started(space: Space, target: Target, sweeps: int, seed: np.random.SeedSequence) -> Chain:
    chain = Chain(space, target, seed)
    if sweeps > _SCOUTING_SWEEPS:
        for warm in (50, 100):
            chain.warm_up(target, warm)
    chain.run(target, sweeps)
    return chain


def _continued(target: Target, sweeps: int, chain: Chain) -> Chain:
    chain = copy.deepcopy(chain)  # A cluster may run a task twice, and sends read-only arrays.
    chain.run(target, sweeps)
    return chain


def _fit_visited(scores: Scores, graphs: np.ndarray, least: float = _WORTH_FITTING) -> bool:
    """Fit the sets that carry weight, or the next step towards them. False if there were none."""
    wanted: dict[Family, float] = defaultdict(float)
    for family, share in family_shares(graphs, len(scores.panel.names)).items():
        if family not in scores.fitted and scores.panel.names[family[0]] in scores.panel.children:
            wanted[scores.first_step(family)] += share
    chosen = [family for family, share in wanted.items() if share >= least]
    scores.fit(chosen)
    return bool(chosen)


def _sharpen_visited(scores: Scores, graphs: np.ndarray, least: float) -> bool:
    shares = family_shares(graphs, len(scores.panel.names))
    return scores.sharpen(family for family, share in shares.items() if share >= least)


def sample(
    space: Space,
    target: Target,
    seeds: list[np.random.SeedSequence],
    sweeps: tuple[int, int],
    workers: Workers,
) -> tuple[np.ndarray, np.ndarray]:
    """Graphs and scalars by chain and sweep. The chains double in length until they agree."""
    chains = map_tasks(partial(_started, space, target, sweeps[0]), seeds, workers)
    graphs, scalars = np.array([c.graphs for c in chains]), np.array([c.scalars for c in chains])
    while 2 * graphs.shape[1] <= sweeps[1]:
        if np.ptp([adjacency(own).mean(axis=0) for own in graphs], axis=0).max() <= _TOLERANCE:
            break
        chains = map_tasks(partial(_continued, target, graphs.shape[1]), chains, workers)
        graphs = np.hstack([graphs, [chain.graphs for chain in chains]])
        scalars = np.hstack([scalars, [chain.scalars for chain in chains]])
    return graphs, scalars


def explore(
    space: Space, scores: Scores, chains: int, sweeps: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Fit parent sets until short, hopeful chains ask for no more, and then sample in earnest."""
    seeds, workers = np.random.SeedSequence(scores.entropy), scores.workers
    for last in (False, False, True):
        for _ in range(_MOST_ROUNDS):
            target = space.target(scores.table(hopeful=True), scores.masks)
            scout = partial(_started, space, target, _SCOUTING_SWEEPS)
            scouts = map_tasks(scout, seeds.spawn(2), workers)
            graphs = np.array([chain.graphs for chain in scouts])
            if not (
                _fit_visited(scores, graphs) or _sharpen_visited(scores, graphs, _WORTH_SHARPENING)
            ):
                break
        target = space.target(scores.table(hopeful=False), scores.masks)
        graphs, scalars = sample(space, target, seeds.spawn(chains), sweeps, workers)
        if last or not (
            _fit_visited(scores, graphs, 3 * _WORTH_FITTING)
            or _sharpen_visited(scores, graphs, 3 * _WORTH_SHARPENING)
        ):
            break
    return graphs, scalars
