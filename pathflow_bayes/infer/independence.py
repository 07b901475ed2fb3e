"""Independence Metropolis with a learnt proposal: no gradients, and every draw in one batch.

Each step draws a pool of points from the proposal and picks one by its importance weight under
the surrogate (multiple-try Metropolis: Liu, Liang and Wong 2000). A second test against the full
data makes the chain exact (delayed acceptance: Christen and Fox 2005).
"""

import numpy as np
from scipy import special

from pathflow_bayes.compile.native.density import Density
from pathflow_bayes.infer.chains import Chains
from pathflow_bayes.infer.mixture import Mixture
from pathflow_bayes.infer.modes import Mode, local_covariances
from pathflow_bayes.infer.surrogate import Surrogate

_ROUND_POINTS = 2500
_MOST_COMPONENTS = 7
_PATCHES = 3
_WALK = 60
_REINFORCEMENTS = 8
_MOST_TRIES = 200
_TRAINING_POINTS = 96


def laplace_mixture(modes: list[Mode]) -> Mixture:
    """A component at each mode; light ones get extra weight until they are measured."""
    masses = np.array([mode.log_mass for mode in modes])
    return Mixture(
        special.softmax(masses) + 0.05,
        np.array([mode.point for mode in modes]),
        np.array([mode.covariance for mode in modes]),
    )


class IndependenceSampler:
    """`efficiency` is the importance-sampling ESS per point that the proposal last reached."""

    def __init__(self, density: Density, modes: list[Mode], rng: np.random.Generator) -> None:
        self.rng = rng
        self.core = self.proposal = laplace_mixture(modes)
        self.surrogate = Surrogate(density, self.core.draw(_TRAINING_POINTS, rng), rng)
        self.efficiency = 0.0
        self._surrogate_error = 0.0 if self.surrogate.is_exact else np.inf
        self._thin_spots = np.empty((0, density.dimension))
        self._history: list[tuple[np.ndarray, np.ndarray]] = []

    def _weigh(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Fresh points, their log weights, and the surrogate's log density."""
        points = self.proposal.draw(count, self.rng)
        heights = self.surrogate.density(points)
        return points, heights - self.proposal.log_density(points), heights

    def adapt(self, rounds: int, enough: float) -> None:
        """Refit the proposal until it is efficient `enough`, or for some rounds."""
        for number in range(rounds):
            count = _ROUND_POINTS * (1 + len(self._history) // 4)
            points, log_weights, _ = self._weigh(count)
            self.efficiency = _effective(_capped(log_weights)) / count
            if self._surrogate_error > 0.3 and number % 2:
                chances = _tempered(log_weights, 2 * _TRAINING_POINTS)
                chosen = self.rng.choice(count, _TRAINING_POINTS, False, chances / chances.sum())
                before = self.surrogate.density(points)
                self._surrogate_error = self.surrogate.improve(points[chosen])
                if self._surrogate_error > 2:
                    self._history.clear()
                with np.errstate(invalid="ignore"):
                    change = self.surrogate.density(points) - before
                log_weights = log_weights + np.nan_to_num(change, nan=-np.inf, posinf=-np.inf)
            self._learn(points, log_weights)
            if self.efficiency > enough and self._surrogate_error < 0.6 and number >= 2:
                return

    def _learn(self, points: np.ndarray, log_weights: np.ndarray) -> None:
        dimension = points.shape[1]
        self._history.append((points, _tempered(log_weights, 8 * dimension)))
        points, weights = (np.concatenate(parts) for parts in zip(*self._history[-3:], strict=True))
        # Points of little weight are kept by lot, which spares most of the work.
        least = max(weights.sum() / 3000, 0.2)
        kept = self.rng.random(len(weights)) * least < weights
        points, weights = points[kept], np.maximum(weights[kept], least)
        core = self.proposal.refitted(points, weights, 1).strongest(21)
        affordable = min(_MOST_COMPONENTS, int(weights.sum() / (8 * dimension)))
        if affordable > len(core.weights):
            core = core.split(points, weights, min(affordable - len(core.weights), 3))
        self.core = core.refitted(points, weights, 3)
        self.proposal = self._patch(points, weights)

    def _patch(self, points: np.ndarray, weights: np.ndarray) -> Mixture:
        """The core, with extra components where it is thinnest against the target.

        A chain sticks at such places, however little mass they hold.
        """
        points = np.vstack([points, self._thin_spots])
        heights, proposal = self.surrogate.density(points), self.core
        excess = heights - proposal.log_density(points)
        usual = np.quantile(excess[: len(weights)], 0.5, weights=weights, method="inverted_cdf")
        overall = 0.3 * np.linalg.inv(np.cov(points.T) + self.core.covariances[0] / 10)
        worst = np.argsort(excess)[-200:]
        self._thin_spots, heights, excess = points[worst], heights[worst], excess[worst]
        for _ in range(_PATCHES):
            if excess.max() < usual + 2.5:
                break
            spot = self._thin_spots[excess.argmax()]
            shape = local_covariances(self.surrogate.density, spot[None])[0]
            shape = np.linalg.inv(np.linalg.inv(shape) + overall)
            proposal = proposal.joined(Mixture(np.ones(1), spot[None], shape[None]), 0.02)
            excess = heights - proposal.log_density(self._thin_spots)
        return proposal

    def reinforce(self) -> None:
        """Add components where a chain would stick, found by walkers that seek such places out.

        The weights' variance comes from target^2 / proposal, so that is what the walkers sample.
        """
        rng, walkers = self.rng, self._thin_spots.copy()

        def neglect(points: np.ndarray) -> np.ndarray:
            return 2 * self.surrogate.density(points) - self.proposal.log_density(points)

        heights, seen = neglect(walkers), []
        for step in range(_WALK):
            # Steps along the proposal's own axes, or along those of the walkers' cloud.
            cloud = rng.permutation(walkers) if step % 2 else self.core.draw(len(walkers), rng)
            lengths = np.exp(rng.uniform(-3, 0, (len(walkers), 1)))
            ends = walkers + lengths * (cloud - np.roll(cloud, 1, axis=0))
            reached = neglect(ends)
            moved = heights - rng.exponential(size=len(ends)) < reached
            walkers[moved], heights[moved] = ends[moved], reached[moved]
            seen.append(walkers.copy())
        points = np.vstack(seen[_WALK // 4 :: 4])
        weights = np.full(len(points), 0.5)
        extra = self.proposal.refitted(points, weights, 1).strongest(_REINFORCEMENTS)
        extra = extra.refitted(points, weights, 4)
        self.proposal = self.proposal.joined(extra, 0.25)

    def run(self, chains: int, draws: int, effort: float) -> Chains:
        """Sample with pools that are worth about `effort` independent points each."""
        steps = draws + max(20, draws // 20)
        tries = int(np.clip(round(effort / max(self.efficiency, 1e-6)), 1, _MOST_TRIES))
        parts = np.diff(
            np.linspace(0, chains * steps, 2 + chains * steps * tries // 20_000).astype(int)
        )
        picks, pools, own, rough, spare = zip(*(self._pick(n, tries) for n in parts), strict=True)
        points, pool, weight, heights = map(np.concatenate, (picks, pools, own, rough))
        exact = heights if self.surrogate.is_exact else self.surrogate.exact(points)
        with np.errstate(invalid="ignore"):
            correction = np.nan_to_num(exact - heights, nan=-np.inf, neginf=-np.inf)

        top = np.median(pool)
        pool, weight = (np.exp(np.minimum(logs - top, 600)) for logs in (pool, weight))
        held = _walk(pool, weight, correction, steps, self.rng).reshape(chains, steps)[:, -draws:]
        evidence = top + special.logsumexp(correction, b=pool / (tries * len(pool)))

        # What this run saw, a later one can use.
        seen, log_weights = (np.concatenate(part) for part in zip(*spare, strict=True))
        self.efficiency = _effective(log_weights) / (tries * len(pool))
        self._unlearnt = (seen, log_weights)
        self._surrogate_error = float(np.std(correction[held]))
        method = "independence Metropolis"
        return Chains(
            method, points[held], exact[held], np.zeros(held.shape, bool), float(evidence)
        )

    def review(self) -> None:
        """Refit the proposal to the points of the last run, its worst surprises included."""
        self._learn(*self._unlearnt)

    def _pick(self, steps: int, tries: int) -> tuple:
        points, log_weights, heights = self._weigh(steps * tries)
        table = log_weights.reshape(steps, tries)
        top = np.maximum(table.max(axis=1), -1e300)
        running = np.cumsum(np.exp(table - top[:, None]), axis=1) + 1e-300
        column = np.sum(running < self.rng.random((steps, 1)) * running[:, -1:], axis=1)
        chosen = np.arange(steps) * tries + column
        pool = top + np.log(running[:, -1])
        useful = log_weights > np.median(pool) - np.log(tries) - 3
        spare = (points[useful], log_weights[useful])
        return points[chosen], pool, log_weights[chosen], heights[chosen], spare


def _walk(
    pool: np.ndarray,
    weight: np.ndarray,
    correction: np.ndarray,
    steps: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The candidate that is held after each step. Every `steps` a new chain starts."""
    pools, weights, corrections = pool.tolist(), weight.tolist(), correction.tolist()
    first, second = rng.random(len(pool)).tolist(), np.log(rng.random(len(pool))).tolist()
    held, current = [], 0
    for step in range(len(pools)):
        if step % steps == 0 or (
            first[step] * (pools[step] - weights[step] + weights[current]) < pools[step]
            and second[step] < corrections[step] - corrections[current]
        ):
            current = step
        held.append(current)
    return np.array(held)


def _effective(log_weights: np.ndarray) -> float:
    weights = np.exp(log_weights - log_weights.max())
    return float(weights.sum() ** 2 / (weights @ weights))


def _capped(log_weights: np.ndarray) -> np.ndarray:
    # The few largest would otherwise decide everything.
    return np.clip(log_weights, -1e12, max(np.partition(log_weights, -5)[-5], -1e12))


def _tempered(log_weights: np.ndarray, fewest: int) -> np.ndarray:
    """Weights, flattened until they are worth `fewest` points, and summing to their worth."""
    logs = _capped(log_weights)
    while (worth := _effective(logs)) < min(fewest, len(logs) / 2):
        logs = logs * 0.8
    weights = np.exp(logs - logs.max()) + 1e-200
    return np.asarray(weights * worth / weights.sum())
