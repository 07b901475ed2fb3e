"""The searches. Each takes a problem and a random generator, and returns a closed graph."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from pathflow_bayes.errors import unknown
from pathflow_bayes.nem import climbing, enumeration, graphs, kernel, moves
from pathflow_bayes.nem.chains import Chain
from pathflow_bayes.nem.climber import Climber, iterated_climb, likeness
from pathflow_bayes.nem.enumeration import GRAPH_COUNTS, MAX_EXACT_SIGNALS
from pathflow_bayes.nem.problem import Problem
from pathflow_bayes.parallel import stop_if_cancelled

type Strategy = Callable[[Problem, np.random.Generator], np.ndarray]

# Graphs times effects that enumeration covers in about a tenth of a second.
_QUICK_ENUMERATION = 4e8
_MODULE_SIZE = 4
_COOLING_SWEEPS = 600


def auto(problem: Problem, rng: np.random.Generator) -> np.ndarray:
    """Enumeration where that is quick, else iterated hill climbing."""
    small = problem.size <= MAX_EXACT_SIGNALS
    if small and GRAPH_COUNTS[problem.size] * (problem.effects + 200) <= _QUICK_ENUMERATION:
        return exhaustive(problem, rng)
    return iterated_climb(problem, rng)


def exhaustive(problem: Problem, rng: np.random.Generator) -> np.ndarray:
    """Try every closed graph."""
    enumeration.refuse_if_large(problem, "auto")
    return enumeration.best_graph(problem, iterated_climb(problem, rng))


def greedy(problem: Problem, rng: np.random.Generator) -> np.ndarray:
    """Climb once from the empty graph, always by the best insertion, cut or swap."""
    climber = Climber(problem, problem.start)
    while climber.steepest_step():
        stop_if_cancelled()
    climber.settle()
    return climber.graph


def pairwise(problem: Problem, rng: np.random.Generator) -> np.ndarray:
    """Settle each pair of signals alone, and close the result."""
    return _by_vote(problem, 2)


def triples(problem: Problem, rng: np.random.Generator) -> np.ndarray:
    """Settle each three signals alone, and close the edges that most of their triples hold."""
    return _by_vote(problem, 3)


def modules(problem: Problem, rng: np.random.Generator) -> np.ndarray:
    """Cluster the signals by their effects, solve the small clusters, and join them by climbing."""
    from scipy.cluster.hierarchy import linkage

    if problem.size <= _MODULE_SIZE:
        return exhaustive(problem, rng)
    distances = 1 - likeness(problem)[np.triu_indices(problem.size, 1)]
    members = [[signal] for signal in range(problem.size)]
    graph = problem.start.copy()
    for left, right in linkage(distances.clip(0), "average")[:, :2].astype(int):
        members.append(module := sorted(members[left] + members[right]))
        part, block = problem.among(module), np.ix_(module, module)
        if len(module) <= _MODULE_SIZE:
            graph[block] = _best_of_few(part)
        else:
            graph[block] = _climbed(
                part, graphs.assemble(part.start, part.rules.fixed, graph[block])
            )
    return graph


def annealing(problem: Problem, rng: np.random.Generator) -> np.ndarray:
    """Wander with the sampler's steps while the temperature falls, then climb."""
    chain = Chain(problem, problem.start, [1.0], rng)
    chain.calls *= 1 + problem.size // 8
    hottest = min(1.0, problem.size / (1 + np.maximum(problem.evidence.ratios, 0).sum()))
    for number, power in enumerate(np.geomspace(hottest, 1, _COOLING_SWEEPS)):
        chain.ladder.powers[0] = power
        graph = chain.sweep(number)
    return _climbed(problem, graph)


def alternating(problem: Problem, rng: np.random.Generator) -> np.ndarray:
    """Take turns at the most probable attachments for the graph, and the best graph for them."""
    graph, seen = pairwise(problem, rng), set()
    while graph.tobytes() not in seen:
        seen.add(graph.tobytes())
        homes = problem.attachments(problem.state(graph)).argmax(axis=1)
        support = problem.evidence.ratios @ (homes[:, None] == np.arange(problem.size))
        graph = _best_for_attachments(problem, graph, support)
    return graph


STRATEGIES: dict[str, Strategy] = {
    strategy.__name__: strategy
    for strategy in (auto, exhaustive, greedy, pairwise, triples, modules, annealing, alternating)
}


def strategy_named(method: str) -> Strategy:
    """Look a search up."""
    if method not in STRATEGIES:
        raise unknown("method", method, STRATEGIES)
    return STRATEGIES[method]


def _climbed(problem: Problem, graph: np.ndarray) -> np.ndarray:
    climber = Climber(problem, graph)
    climber.settle()
    return climber.graph


def _best_of_few(problem: Problem) -> np.ndarray:
    """The best graph on up to four signals."""
    candidates = enumeration.closed_graphs(problem.size)
    candidates = candidates[~((candidates != problem.start) & problem.rules.fixed).any(axis=(1, 2))]
    state = kernel.new_state(problem.evidence, problem.first_share)
    scores = kernel.score_each(problem.evidence, state, candidates, problem.unattached is None)
    return candidates[np.argmax(scores + (candidates * problem.rules.log_odds).sum(axis=(1, 2)))]


def _by_vote(problem: Problem, size: int) -> np.ndarray:
    votes, ballots = np.zeros((2, problem.size, problem.size))
    for signals in combinations(range(problem.size), min(size, problem.size)):
        stop_if_cancelled()
        block = np.ix_(signals, signals)
        votes[block] += _best_of_few(problem.among(signals))
        ballots[block] += 1
    return graphs.assemble(problem.start, problem.rules.fixed, votes / ballots, 0.5)


def _best_for_attachments(problem: Problem, graph: np.ndarray, support: np.ndarray) -> np.ndarray:
    """Climb a score that is a sum of `support`, perturbation by signal, over what is shown."""

    def score(graph: np.ndarray) -> float:
        return support[problem.shown(graph)].sum() + problem.log_prior(graph)

    by_signal = np.zeros(graph.shape)
    for hit, row in zip(problem.evidence.targets, support, strict=True):
        by_signal[hit] += row
    while True:
        stop_if_cancelled()
        flips = np.ascontiguousarray(np.where(graph, -by_signal, by_signal).T)
        gains = climbing.estimate_steps(graph, flips, problem.rules)[: moves.SWAP]
        for step in sorted(map(tuple, np.argwhere(gains > 0)), key=lambda step: -gains[step]):
            trial = graph.copy()
            moves.step(trial, *step)
            if score(trial) > score(graph):
                graph = trial
                break
        else:
            return graph
