"""Tempered chains: starting them, tuning them, and running them until they agree."""

import copy
import itertools
import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pathflow_bayes.nem import graphs, kernel, moves, tempering
from pathflow_bayes.nem.climber import iterated_climb
from pathflow_bayes.nem.jumps import Jumps, learn_jumps, no_jumps
from pathflow_bayes.nem.kernel import SCORE, UNATTACHED, State
from pathflow_bayes.nem.problem import Problem
from pathflow_bayes.nem.tempering import Ladder
from pathflow_bayes.parallel import Workers, map_tasks, stop_if_cancelled

if TYPE_CHECKING:
    import xarray

_MOST_RUNGS = 10
# At the hottest rung, a signal's place in the graph is worth about this many nats.
_HOT_NATS = 4.0
_WARM_UP = (50, 50, 100, 200)
# Sweeps between looks at the attachments, which cost more than a sweep of a small graph.
_ATTACHMENT_STRIDE = 8
_WORK_PER_CALL = 2e8


class Chain:
    """One tempered chain, and what its cold rung has seen. `longest_lag` is 0 for closed graphs."""

    def __init__(
        self, problem: Problem, graph: np.ndarray, powers: Any, rng: Any, longest_lag: int = 0
    ) -> None:
        size, rungs = problem.size, len(powers)
        proposals = (rungs, moves.REVERSIBLE_KINDS * size**2)
        self.problem, self.rng = problem, rng
        steps = np.array([4 * size * (2 + rungs // 2), *[4 * size] * (rungs - 1)]) * (size > 1)
        # A large sweep is made in several calls to compiled code, which Ctrl-C cannot interrupt.
        self.calls = 1 + int(steps.sum() * problem.evidence.ratios.size / _WORK_PER_CALL)
        self.ladder = Ladder(
            kernel.new_state(problem.evidence, problem.first_share, (rungs,)),
            np.array([graph] * rungs),
            np.arange(rungs),
            np.array(powers, dtype=float),
            -(-steps // self.calls),
            np.zeros(proposals),
            np.zeros(proposals),
            np.zeros(proposals),
            np.zeros(rungs),
            no_jumps(),
            longest_lag,
            problem.unattached is None,
        )
        for rung in range(rungs):
            kernel.load(problem.evidence, self.state(rung), self._arrivals(graph))
        self.tune_proposals()
        self.forget()

    def forget(self) -> None:
        """Treat all sweeps so far as warm-up."""
        size, self.sweeps = self.problem.size, 0
        self.counts = np.zeros((size, size, max(self.ladder.longest_lag, 1) + 1))
        self.attachments = np.zeros((self.problem.effects, size + 1))
        self.draws: list[tuple[np.ndarray, float, float]] = []

    def score(self, graph: np.ndarray) -> float:
        """The log posterior of any graph, up to a constant. The chain stays where it is."""
        problem = self.problem
        prior = moves.prior_change(problem.rules, problem.start, graph)
        return prior + kernel.rescore(problem.evidence, self.state(), self._arrivals(graph))

    def _arrivals(self, graph: np.ndarray) -> np.ndarray:
        arrivals = graph.copy()
        if self.ladder.longest_lag:
            tempering.arrival_times(graph, self.ladder.longest_lag, arrivals)
        return arrivals

    def state(self, rung: int = 0) -> State:
        """The kernel's state on a rung."""
        return State._make(array[self.ladder.replicas[rung]] for array in self.ladder.states)

    def sweep(self, number: int) -> np.ndarray:
        """Make one sweep, and return the cold graph."""
        for call in range(number * self.calls, (number + 1) * self.calls):
            stop_if_cancelled()
            tempering.sweep(self.problem.evidence, self.problem.rules, self.ladder, call, self.rng)
        return self.ladder.graphs[self.ladder.replicas[0]]

    def tune_proposals(self) -> None:
        """Propose most what has been accepted most, but everything sometimes."""
        scored, size = self.ladder.scored, self.problem.size
        # A step that has never been possible costs next to nothing to try.
        weights = np.where(scored > 0, self.ladder.accepted / np.maximum(scored, 1), 0.02) ** 0.5
        weights = (weights + 0.01).reshape(len(scored), -1, size, size)
        weights[..., range(size), range(size)] = size == 1
        cumulative = weights.reshape(len(scored), -1).cumsum(axis=1)
        self.ladder.menus[:] = cumulative / cumulative[:, -1:]

    def warm_up(self) -> None:
        """Tune the proposals, and space the rungs so that all pairs trade equally often."""
        powers, exchanges = self.ladder.powers, self.ladder.exchanges
        for stage, sweeps in enumerate(_WARM_UP):
            exchanges[:] = 0
            for number in range(sweeps):
                self.sweep(number)
            self.tune_proposals()
            if 0 < stage < len(_WARM_UP) - 1:
                barrier = np.append(0, np.cumsum(1.05 - exchanges[:-1] / (sweeps * self.calls)))
                even = np.linspace(0, barrier[-1], len(powers))
                powers[:] = np.exp(np.interp(even, barrier, np.log(powers)))

    def sample(self, sweeps: int, stride: int) -> None:
        """Count every sweep's graph, and keep every `stride`th as a draw."""
        rows, columns = np.indices(self.counts.shape[:2])
        for number in range(self.sweeps, self.sweeps + sweeps):
            graph = self.sweep(number)
            self.counts[rows, columns, graph] += 1
            if number % _ATTACHMENT_STRIDE == 0:
                self.attachments += self.problem.attachments(self.state())
            if number % stride == 0:
                scalars = self.ladder.states.scalars[self.ladder.replicas[0]]
                self.draws.append((graph.copy(), scalars[SCORE], scalars[UNATTACHED]))
        self.sweeps += sweeps


@dataclass(frozen=True, eq=False)
class Samples:
    """The chains' draws, chain by draw, and their averages over every sweep."""

    graphs: np.ndarray
    log_likelihoods: np.ndarray
    unattached: np.ndarray
    frequencies: np.ndarray  # chain by from by to by lag, where lag 0 is no edge
    attachments: np.ndarray
    sweeps: int

    def to_datatree(
        self, signals: tuple[str, ...], learned: bool, **more: Any
    ) -> "xarray.DataTree":
        """The draws for ArviZ. `more` holds further variables shaped like `graphs`."""
        import xarray

        apart = ~np.eye(len(signals), dtype=bool)
        by_pair = {"edge": (self.graphs > 0).astype(np.int8), **more}
        by_draw = {"n_edges": (self.graphs[..., apart] > 0).sum(axis=-1)}
        by_draw |= {"log_likelihood": self.log_likelihoods}
        by_draw |= {"unattached": self.unattached} if learned else {}
        chains, draws = self.unattached.shape
        posterior = xarray.Dataset(
            {name: (("chain", "draw", "pair"), v[..., apart]) for name, v in by_pair.items()}
            | {name: (("chain", "draw"), values) for name, values in by_draw.items()},
            {
                "chain": np.arange(chains),
                "draw": np.arange(draws),
                "pair": [f"{signals[i]} -> {signals[j]}" for i, j in np.argwhere(apart)],
            },
        )
        return xarray.DataTree.from_dict({"posterior": posterior})


def run_chains(
    problem: Problem,
    longest_lag: int,
    chains: int,
    draws: int,
    tolerance: float,
    max_sweeps: int,
    seed: int | None,
    workers: Workers,
) -> Samples:
    """Run chains from random graphs, doubling their length until they agree on every edge."""
    if chains < 2 or draws < 1:
        raise ValueError(
            f"Sampling needs 2 chains or more, to compare, and 1 draw or more, not chains={chains} "
            f"and draws={draws}."
        )
    start = partial(_first_run, problem, longest_lag, draws)
    *seeds, shared_seed = np.random.SeedSequence(seed).spawn(chains + 1)
    running, rng = map_tasks(start, seeds, workers), np.random.default_rng(shared_seed)
    for round_ in itertools.count():
        sweeps = running[0].sweeps
        frequencies = np.array([chain.counts for chain in running]) / sweeps
        if np.ptp(frequencies, axis=0).max() <= tolerance or 2 * sweeps > max_sweeps:
            break
        seen = np.array([graph for chain in running for graph, *_ in chain.draws])
        jumps = learn_jumps(seen, copy.deepcopy(running[0]).score, not longest_lag, rng)
        running = map_tasks(partial(_run_again, jumps, round_ == 0), running, workers)
    kept = [[np.array(values) for values in zip(*chain.draws, strict=True)] for chain in running]
    cold, scores, shares = (np.array(values) for values in zip(*kept, strict=True))
    attachments = np.sum([chain.attachments for chain in running], axis=0)
    attachments /= attachments.sum(axis=1, keepdims=True)
    return Samples(cold, scores, shares, frequencies, attachments, sweeps)


def _first_run(problem: Problem, longest_lag: int, draws: int, seed: Any) -> Chain:
    rng = np.random.default_rng(seed)
    size, fixed = problem.size, problem.rules.fixed
    support = rng.random((size, size))
    if longest_lag:
        edges = np.where(fixed, problem.start, support < 1 / size) * (1 - np.eye(size))
        graph = (edges * rng.integers(1, longest_lag + 1, (size, size))).astype(np.uint8)
    else:
        graph = graphs.assemble(problem.start, fixed, support, 1 - 0.7 / size)
        graph = iterated_climb(problem.preferring_sparse(), rng, graph)
    chain = Chain(problem, graph, _powers(problem), rng, longest_lag)
    if longest_lag:  # There is no search over lags, so the whole ladder is cooled from the top.
        powers = chain.ladder.powers.copy()
        for number, ceiling in enumerate(np.geomspace(powers[-1], 1, sum(_WARM_UP))):
            chain.ladder.powers[:] = np.minimum(powers, ceiling)
            chain.sweep(number)
    chain.warm_up()
    chain.sample(draws, 1)
    return chain


def _run_again(jumps: Jumps, afresh: bool, chain: Chain) -> Chain:
    """Double a chain's length, or replace the sweeps that it made with no jumps."""
    chain = copy.deepcopy(chain)  # A cluster may run a task twice, and sends read-only arrays.
    chain.ladder = chain.ladder._replace(jumps=copy.deepcopy(jumps))
    sweeps = chain.sweeps
    if afresh:
        chain.forget()
        chain.sample(sweeps, 1)
    else:
        stride = 2 * sweeps // len(chain.draws)
        chain.draws = chain.draws[::2]
        chain.sample(sweeps, stride)
    return chain


def _powers(problem: Problem) -> np.ndarray:
    """A first ladder, from a bound on the nats that hang on each signal."""
    nats = np.maximum(problem.evidence.ratios - 1, 0).sum() / problem.size
    heat = max(nats / _HOT_NATS / 2, 1.0)
    return np.geomspace(1, 1 / heat, min(1 + math.ceil(2.5 * math.log(heat)), _MOST_RUNGS))
