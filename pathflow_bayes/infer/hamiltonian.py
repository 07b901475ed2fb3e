"""Hamiltonian Monte Carlo for blocks with many parameters, all chains in step.

Each draw is reached by a reversible run of moves on the surrogate, and then accepted or rejected
on the full data (surrogate transitions: Liu 2001), so the chain is exact.
"""

from functools import partial

import numpy as np
from scipy import special

from pathflow_bayes.compile.native.density import Density
from pathflow_bayes.infer.chains import Chains
from pathflow_bayes.infer.mixture import Mixture
from pathflow_bayes.infer.modes import Mode
from pathflow_bayes.infer.surrogate import Surrogate

_SCOUTS = 16
_WINDOWS = (12, 12, 20, 40)
_MOST_STEPS = 64
# An energy error beyond this is a divergence, as in NUTS.
_DIVERGENT = 1000.0


class _Walkers:
    """Points with their log density under the surrogate. Each move leaves that density intact."""

    def __init__(self, density: Density, points: np.ndarray, rng: np.random.Generator) -> None:
        self.density, self.points, self.rng = density, points.copy(), rng
        self.heights = density(points)
        self.diverged = np.zeros(len(points), bool)

    def _accept(self, ends: np.ndarray, heights: np.ndarray, bonus: np.ndarray) -> np.ndarray:
        """Metropolis' test. Returns the log ratios."""
        with np.errstate(invalid="ignore"):
            ratios = heights - self.heights + bonus
        ratios[np.isnan(ratios)] = -np.inf
        moved = -self.rng.exponential(size=len(ends)) < ratios
        self.points[moved], self.heights[moved] = ends[moved], heights[moved]
        return ratios

    def leap(self, root: np.ndarray, step: float, length: float) -> float:
        """One trajectory each, with a random step and length. Returns the mean acceptance."""
        points, rng = self.points, self.rng
        steps = int(np.clip(length / step * rng.uniform(0.7, 1.4) + 1, 2, _MOST_STEPS))
        sizes = step * rng.uniform(0.6, 1.2, (len(points), 1))
        start = rng.standard_normal(points.shape)
        momentum = start + sizes / 2 * (self.density.with_gradient(points)[1] @ root)
        with np.errstate(over="ignore", invalid="ignore"):
            for _ in range(steps):
                points = points + (sizes * momentum) @ root.T
                heights, slopes = self.density.with_gradient(points)
                kick = sizes * (slopes @ root)
                momentum += kick
            slowed = np.sum(start**2 - (momentum - kick / 2) ** 2, axis=1) / 2
        ratios = self._accept(points, heights, slowed)
        self.diverged |= ratios < -_DIVERGENT
        return float(np.exp(np.minimum(ratios, 0)).mean())

    def rescale(self, variance: int, effects: list[int]) -> None:
        """Stretch replicates' effects with their variance, to cross the funnel between them."""
        change = 1.5 * self.rng.standard_normal(len(self.points))
        ends = self.points.copy()
        ends[:, variance] += change
        ends[:, effects] *= np.exp(change / 2)[:, None]
        self._accept(ends, self.density(ends), len(effects) * change / 2)


class HamiltonianSampler:
    """Warm-up runs many short chains on the surrogate, to learn a dense metric and a step size."""

    def __init__(self, density: Density, modes: list[Mode], rng: np.random.Generator) -> None:
        self.rng = rng
        masses = special.softmax([mode.log_mass for mode in modes])
        homes = np.searchsorted(np.cumsum(masses), (np.arange(_SCOUTS) + 0.5) / _SCOUTS)
        points = np.array([modes[home].point for home in rng.permutation(homes)])
        start = Mixture(np.ones(_SCOUTS), points, np.array([modes[0].covariance] * _SCOUTS))
        self.surrogate = Surrogate(density, start.draw(128, rng), rng)
        self.root = np.linalg.cholesky(modes[0].covariance)
        self.points = points + 0.1 * rng.standard_normal(points.shape) @ self.root.T
        self.step, self.length = 0.2, 1.5

    def adapt(self, windows: tuple[int, ...] = _WINDOWS, acceptance: float = 0.85) -> None:
        """Move the scouts through windows, after each of which the metric is learnt anew."""
        for window in windows:
            points = self._scout(window, acceptance)
            if not self.surrogate.is_exact:
                self.surrogate.improve(self.rng.permutation(points)[:120])
            self._learn_metric(points)
        self._scout(10, acceptance)

    def _scout(self, iterations: int, acceptance: float) -> np.ndarray:
        walkers, seen = _Walkers(self.surrogate.density, self.points, self.rng), []
        for _ in range(iterations):
            reached = walkers.leap(self.root, self.step, self.length)
            self.step = min(self.step * np.exp(0.8 * (reached - acceptance)), 0.9)
            for variance, effects in walkers.density.program.pooled:
                walkers.rescale(variance, effects)
            seen.append(walkers.points.copy())
        # A scout far below the rest on the full data is on a hill that does not matter.
        self.points, heights = walkers.points, self.surrogate.exact(walkers.points)
        lost = heights < np.median(heights) - 20 - 4 * np.sqrt(self.points.shape[1])
        self.points[lost] = self.points[self.rng.choice(np.flatnonzero(~lost), lost.sum())]
        return np.vstack([points[~lost] for points in seen[iterations // 4 :]])

    def _learn_metric(self, points: np.ndarray) -> None:
        """The geometric mean of the draws' covariance and the inverse of the gradients'.

        For a Gaussian the sampling errors of the two cancel.
        """
        slopes = self.surrogate.density.with_gradient(points)[1]
        white, pulls = np.linalg.solve(self.root, points.T), self.root.T @ slopes.T
        ridge = len(white) / len(points) * np.eye(len(white)) / 4
        spread, stiffness = np.cov(white) + ridge, np.cov(pulls) + ridge
        half = _power(stiffness, 0.5)
        inverse_half = np.linalg.inv(half)
        change = _power(inverse_half @ _power(half @ spread @ half, 0.5) @ inverse_half, 0.5)
        self.root = self.root @ change
        # A trajectory should cross the widest direction that is left.
        widest = np.linalg.norm(np.linalg.solve(change, white - white.mean(1, keepdims=True)), 2)
        chance = 1 + np.sqrt(len(white) / len(points))
        self.length = float(np.clip(1.5 * widest / np.sqrt(len(points)) / chance, 1.8, 6))

    def run(self, chains: int, draws: int, effort: int = 1) -> Chains:
        """Sample, each chain from a different scout, with `effort` trajectories to a draw."""
        exact = self.surrogate.exact
        walkers = _Walkers(
            self.surrogate.density, self.points[np.arange(chains) % _SCOUTS], self.rng
        )
        moves: list = [partial(walkers.leap, self.root, self.step, self.length)]
        moves += [partial(walkers.rescale, *pair) for pair in exact.program.pooled]
        points, rough, heights = (
            walkers.points.copy(),
            walkers.heights.copy(),
            exact(walkers.points),
        )
        kept = np.empty((chains, draws, exact.dimension))
        log_density, diverging = np.empty((chains, draws)), np.empty((chains, draws), bool)
        for draw in range(-20, draws):
            walkers.diverged[:] = False
            # A sequence and its reverse, with even chances, make a reversible whole.
            for move in (moves * effort)[:: self.rng.choice([1, -1])]:
                move()
            reached = walkers.heights if self.surrogate.is_exact else exact(walkers.points)
            moved = -self.rng.exponential(size=chains) < reached - heights - walkers.heights + rough
            points[moved], rough[moved] = walkers.points[moved], walkers.heights[moved]
            heights[moved], walkers.points[:], walkers.heights[:] = reached[moved], points, rough
            kept[:, max(draw, 0)], log_density[:, max(draw, 0)] = points, heights
            diverging[:, max(draw, 0)] = walkers.diverged
        return Chains("Hamiltonian Monte Carlo", kept, log_density, diverging)


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    sizes, axes = np.linalg.eigh(matrix)
    return np.asarray(axes * np.maximum(sizes, 1e-12) ** exponent @ axes.T)
